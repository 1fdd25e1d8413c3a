"""Lists the groups of tests that a run left out, with the way to run each one."""

from pathlib import Path

# Each key is a part of the reason that a skipped test gives.
_GROUPS_BY_SKIP_REASON = {
    "LENSFR_DATA": ("outside data", "set LENSFR_DATA; see docs/development.md"),
    "postgresql": ("PostgreSQL", "install postgresql, or put `postgres` on PATH"),
    "chromium": ("browser", "install chromium, or put `chromium` on PATH"),
    "mosquitto": ("MQTT broker", "install mosquitto, or put `mosquitto` on PATH"),
    "openssl": ("TLS", "install openssl"),
    "train extra": ("training", "make test-training"),
}
_GROUPS_BY_MARKER = {
    "soak": ("soak", "make test-long"),
    "arm": ("emulated ARM", "make test-arm"),
}


def find_skipped_groups(skip_reasons, marker_expression, ignored_paths):
    """Return a dict from the name of each skipped group to the way to run it."""
    groups = {}
    for reason in sorted(skip_reasons):
        matches = (group for key, group in _GROUPS_BY_SKIP_REASON.items() if key in reason)
        name, hint = next(matches, ("other", "see the SKIPPED lines above"))
        groups[name] = hint
    if any(Path(path).name == "test_training.py" for path in ignored_paths):
        name, hint = _GROUPS_BY_SKIP_REASON["train extra"]
        groups[name] = hint
    for marker, (name, hint) in _GROUPS_BY_MARKER.items():
        if f"not {marker}" in marker_expression:
            groups[name] = hint
    return groups


def print_skipped_groups(config):
    """Write the skipped groups of the finished run to pytest's terminal."""
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    # A skipped report's `longrepr` is (path, line number, reason).
    skip_reasons = {report.longrepr[2] for report in terminal.stats.get("skipped", [])}
    groups = find_skipped_groups(skip_reasons, config.option.markexpr, config.option.ignore or [])
    if groups:
        terminal.write_line("\nSkipped groups of tests, and how to run them:")
    for name, hint in groups.items():
        terminal.write_line(f"  {name + ':':<14} {hint}")
