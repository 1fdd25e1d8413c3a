"""A fake of python-periphery's PWM, for the chip that `pin_header` adds to a Pi 5's sysfs."""

from pin_header import PWM_CHIP, PinHeader

_PINS_BY_CHANNEL = 12, 13, 18, 19


class PWM:
    def __init__(self, chip, channel):
        assert chip == PWM_CHIP, f"PWM chip {chip} is not the header's chip {PWM_CHIP}"
        self._header = PinHeader()
        self._pin = _PINS_BY_CHANNEL[channel]
        self.period_ns = 0
        self._duty_ns = 0
        self._is_enabled = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def enable(self):
        self._is_enabled = True
        self.duty_cycle_ns = self._duty_ns

    @property
    def duty_cycle_ns(self):
        return self._duty_ns

    @duty_cycle_ns.setter
    def duty_cycle_ns(self, duty_ns):
        if not (isinstance(duty_ns, int) and 0 <= duty_ns <= self.period_ns > 0):
            raise OSError(22, "Invalid argument")
        self._duty_ns = duty_ns
        duty_cycle = duty_ns / self.period_ns if self._is_enabled else 0
        self._header.set_duty_cycle(self._pin, duty_cycle)
