"""What the server refuses, so that no client can exhaust it."""

MAX_TEXT_CHARACTERS = 2000
MAX_BODY_BYTES = 20 * 2**20
MAX_BATCH_SENTENCES = 256
MAX_WAITING_SENTENCES = 1024
MAX_WAITING_BYTES = 256 * 2**20
MAX_CONNECTIONS = 128  # each may hold a body while it arrives


class Refusal(Exception):
    """An answer with an HTTP `status` of 400 or above, and its reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
