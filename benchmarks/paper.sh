#!/bin/sh
# Reproduces "Face Recognition Using Lensless Camera" with the public commands. Run it after
# `lensfr models install yunet mobilefacenet`; it trains into runs/, and resumes.
#   benchmarks/paper.sh LFW FACES...
set -eu
lfw=$1
shift
steps=${STEPS:-1200} short=${SHORT_STEPS:-150}

print_row() { # label, options for evaluate
    label=$1
    shift
    result=$(lensfr-train evaluate "$lfw/pairs-1000.txt" --json "$@")
    echo "$result" |
        sed "s/.*\"missed\": \([0-9]*\).*\"accuracy\": \([0-9.]\{1,6\}\).*/| $label | \2 | \1 |/"
}
train_and_print_row() { # label, camera, steps, α, β, then the faces
    label=$1 camera=$2 run=runs/$(echo "$2-$3-$4-$5" | tr : -)
    options="--steps $3 --perceptual $4 --identity $5"
    shift 5
    # shellcheck disable=SC2086
    lensfr-train unet "$@" --camera "$camera" $options --out "$run" >&2
    model=$run/$(basename "$run").json
    print_row "$label" --camera "$camera" --method conjugate --unet "$model"
}

printf '| Picture | Accuracy | Faces missed |\n|---|---|---|\n'
print_row "The photo" --camera lens
print_row "Our pipeline" --camera paper
print_row "Conjugate" --camera paper --method conjugate
train_and_print_row "Conjugate and UNet" paper "$steps" 1 0.05 "$@"

print_row "Physical: conjugate" --camera fine-random --method conjugate
print_row "Physical: our pipeline" --camera fine-random

train_and_print_row "MSE" paper "$short" 0 0 "$@"
train_and_print_row "MSE and perceptual" paper "$short" 1 0 "$@"
train_and_print_row "All three losses" paper "$short" 1 0.05 "$@"
for mask in 32:0.5 64:0.5 128:0.5 256:0.3 256:0.4 256:0.6 256:0.7; do
    train_and_print_row "Mask $mask" "paper:$mask" "$short" 1 0.05 "$@"
done
