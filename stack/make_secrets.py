"""Write the stack's secrets to a new file that only its owner can read."""

import base64
import os
import secrets
import sys

values = {
    "ADMIN_PASSWORD": secrets.token_hex(12),
    "MSSQL_SA_PASSWORD": f"Sa1-{secrets.token_hex(16)}",  # SQL Server wants three kinds of character.
    "POSTGRES_PASSWORD": secrets.token_hex(16),
    "REDIS_PASSWORD": secrets.token_hex(16),
    "API_SECRET": secrets.token_hex(32),
    "JWT_SECRET": secrets.token_hex(64),
    "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
}
with os.fdopen(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
    file.writelines(f"{name}={value}\n" for name, value in values.items())
