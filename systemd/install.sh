#!/bin/sh
# Installs or upgrades lensfr as a service on 64-bit Raspberry Pi OS. Run it from a checkout:
#   sudo systemd/install.sh
# It is safe to run again: the configuration, calibration, gallery and choice of models are kept.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
root=${DESTDIR:-}
venv=$root/opt/lensfr
home=$root/var/lib/lensfr
boot=$root/boot/firmware/config.txt

if [ "$(id -u)" -ne 0 ]; then
    echo "This needs root. Run: sudo $0" >&2
    exit 1
fi
if [ "$(getconf LONG_BIT)" -ne 64 ]; then
    echo "onnxruntime needs the 64-bit Raspberry Pi OS. Install that first." >&2
    exit 1
fi
umask 022
mkdir -p "$(dirname "$boot")"

apt-get update
apt-get install --yes --no-install-recommends python3-venv python3-picamera2 espeak-ng

if ! getent passwd lensfr >/dev/null; then
    useradd --system --user-group --home-dir /var/lib/lensfr --shell /usr/sbin/nologin lensfr
fi
install -d -m 0700 -o lensfr -g lensfr "$home"
is_new_door=false
if [ ! -e "$home/config.toml" ]; then
    is_new_door=true
    install -m 0600 -o lensfr -g lensfr "$checkout/systemd/config.toml" "$home/config.toml"
fi

# picamera2 comes from apt, and is compiled against the system's numpy, so that must stay.
python3 -m venv --system-site-packages "$venv"
numpy=$(python3 -c 'import numpy; print(numpy.__version__)')
"$venv/bin/pip" install --prefer-binary "numpy==$numpy" "${checkout}[console,dng,encryption,gpio,mqtt,notifications,osdp,site]"
for program in lensfr lensfr-calibrate; do
    mkdir -p "$root/usr/local/bin"
    ln -sf "/opt/lensfr/bin/$program" "$root/usr/local/bin/$program"
done

if [ ! -e "$home/models/in-use" ]; then
    "$venv/bin/lensfr" --home "$home" models install ||
        echo "The built-in models serve until 'sudo lensfr models install' succeeds." >&2
fi

# Adds a line to the firmware's settings, for every model, unless it is there already.
boot_setting() {
    grep -qsxF "$1" "$boot" || printf '\n[all]\n%s\n' "$1" >>"$boot"
}
# Writes a file of lensfr's own under /etc.
system_file() {
    mkdir -p "$(dirname "$root/etc/$1")"
    cat >"$root/etc/$1"
}

# Without this, a pin keeps driving its relay after the program that held it has crashed.
boot_setting dtparam=strict_gpiod
# An existing door may use GPIO 12, GPIO 13 or the audio jack for something else.
if $is_new_door && ! grep -qs '^dtoverlay=pwm' "$boot"; then
    # A Pi 4's audio jack needs the same PWM hardware as the lamps.
    boot_setting dtparam=audio=off
    boot_setting dtoverlay=pwm-2chan,pin=12,func=4,pin2=13,func2=4
fi
system_file systemd/journald.conf.d/lensfr.conf <<END
# Raspberry Pi OS Trixie keeps the journal in memory, which loses the cause of a reboot.
[Journal]
Storage=persistent
SystemMaxUse=64M
END
system_file systemd/system.conf.d/lensfr.conf <<END
# Restarts a Pi whose kernel has frozen. Its watchdog can wait 15 seconds at most.
[Manager]
RuntimeWatchdogSec=14
END
system_file modprobe.d/lensfr.conf <<END
# The sensor would take the mask's sharp focus for a defect, and flatten it.
options imx477 dpc_enable=0
END

install -D -m 0644 "$checkout/systemd/lensfr.service" "$root/etc/systemd/system/lensfr.service"
systemctl daemon-reload
systemctl enable lensfr
systemctl try-restart lensfr

cat <<NEXT
lensfr is installed. Reboot, so that its settings for the pins, the watchdog and the camera
take effect. Then, on a new door, follow docs/build.md:
  1. sudoedit /var/lib/lensfr/config.toml
  2. sudo systemctl stop lensfr; sudo lensfr self-test
  3. sudo lensfr-calibrate --lens (or, without a lens, --point-source)
  4. sudo lensfr check-lights
  5. sudo systemctl start lensfr
  6. sudo lensfr enroll NAME
NEXT
