"""The TLS settings of the requests that skillc sends."""

import ssl

import httpx


def tls_context() -> ssl.SSLContext:
    """Trusts the public roots, or those in `SSL_CERT_FILE`, alike on every version of Python."""
    context = httpx.create_ssl_context()
    # Python 3.13 sets this flag, which refuses the many company CAs that lack an X.509 extension.
    # The signatures, the dates and the host's name are verified without it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
