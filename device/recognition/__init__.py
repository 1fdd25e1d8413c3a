"""Face recognition: tracking, multi-frame fusion, embedding and 1:N matching."""
