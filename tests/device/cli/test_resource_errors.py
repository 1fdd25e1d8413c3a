"""A lack of memory and a broken library end in a message, and a programming error does not."""

import pytest

from lensfr.api.installation import Installation


@pytest.fixture
def fail_status_with(monkeypatch):
    def install_failure(error):
        def raise_error(*arguments, **options):
            raise error

        monkeypatch.setattr(Installation, "status", raise_error)

    return install_failure


@pytest.mark.parametrize(
    ("error", "expected_text"),
    [
        (MemoryError(), "not enough memory"),
        (ImportError("cv2.abi3.so: failed to map segment from shared object"), "not enough memory"),
        (RuntimeError("can't start new thread"), "not enough memory"),
        (ImportError("libGL.so.1: cannot open shared object file"), "libGL.so.1"),
    ],
)
def test_main_with_a_resource_error_prints_the_cause(
    empty_home_cli, fail_status_with, error, expected_text
):
    fail_status_with(error)
    assert expected_text in empty_home_cli.run_expecting_failure("status")


def test_main_with_a_programming_error_raises_it(empty_home_cli, fail_status_with):
    fail_status_with(KeyError("name"))
    with pytest.raises(KeyError):
        empty_home_cli.run("status")
