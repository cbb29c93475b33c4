//! Our own outgoing HTTP, under the host's proxy and CA settings.
