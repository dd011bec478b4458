"""Pictures of a knowledge base. Only `picture` may be imported without matplotlib."""
