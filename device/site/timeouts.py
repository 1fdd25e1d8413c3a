"""Timeouts for a site's server. They are here so that callers need not import psycopg."""

CONNECT_TIMEOUT_SECONDS = 8
SHORT_CONNECT_TIMEOUT_SECONDS = 2  # for callers that can continue without the server
STATEMENT_TIMEOUT_SECONDS = 5.0
_MIN_RECORDS_PER_SECOND = 100
_RECORDS_PER_SAMPLE = 10


def compute_statement_timeout(record_count: int = 0, sample_count: int = 0) -> float:
    """Return the timeout in seconds for a statement that transfers so many records and samples."""
    size = record_count + _RECORDS_PER_SAMPLE * sample_count
    return STATEMENT_TIMEOUT_SECONDS + size / _MIN_RECORDS_PER_SECOND
