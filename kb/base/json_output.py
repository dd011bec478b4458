"""What every result has in common: it can be written as JSON."""

from io import BytesIO
from typing import BinaryIO


class JsonOutput:
    def write_json(self, file: BinaryIO) -> None:
        """Write the JSON in UTF-8. A large result goes to the file without being held as one text."""
        raise NotImplementedError

    def to_json(self) -> str:
        """Return the text that `--format json` prints."""
        file = BytesIO()
        self.write_json(file)
        return file.getvalue().decode()
