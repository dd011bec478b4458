"""Users' tables as text: their encodings, headers, cells and stray rows."""
