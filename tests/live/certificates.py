"""Self-signed certificates for servers and clients on loopback."""

from ipaddress import ip_address

from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding


def certificate(folder, name):
    """The paths of a new certificate and of its key."""
    key, uses = cert_gen.generate_private_key(), x509.ExtendedKeyUsageOID
    names = [x509.UniformResourceIdentifier(f"urn:test:{name}"), x509.IPAddress(ip_address("127.0.0.1"))]
    signed = cert_gen.generate_self_signed_app_certificate(key, name, {}, names, [uses.SERVER_AUTH, uses.CLIENT_AUTH])
    public, private = folder / f"{name}.pem", folder / f"{name}.key.pem"
    public.write_bytes(signed.public_bytes(Encoding.PEM))
    private.write_bytes(cert_gen.dump_private_key_as_pem(key))
    return public, private
