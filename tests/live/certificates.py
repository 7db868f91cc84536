"""Self-signed certificates for loopback."""

import subprocess


def make_certificate(folder, name, days=30):
    """Returns it and its key. With `days` below 0, it has expired."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=a"
    request += " -addext subjectAltName=IP:127.0.0.1"
    asked = subprocess.check_output([*request.split(), "-keyout", key])
    sign = f"openssl x509 -req -copy_extensions copy -days {days}"
    subprocess.run([*sign.split(), "-key", key, "-out", certificate], input=asked, check=True)
    return certificate, key
