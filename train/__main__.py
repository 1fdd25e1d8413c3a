"""Lets torchrun start the command: `torchrun --nproc-per-node 2 -m lensfr.train unet FACES`."""

from lensfr.train.cli.main import main

if __name__ == "__main__":
    main(prog_name="lensfr-train")
