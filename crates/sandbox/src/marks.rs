//! Arguments by which the library of `preload/` asks for something. The build gives them to its C
//! source too. Any program may use them, since they change only how a call is served.

/// The protocol of a local stream socket that the keeper need not make. To the kernel it is 0.
pub(crate) const OWN_SOCKET: i32 = 1;
/// The protocol of a local socket that leads to the keeper, through which those are handed over.
pub(crate) const HANDOVER: i32 = 0x4841;
/// The length of an address that is a path, which no closed socket of the keeper's can hold.
pub(crate) const PATH_LENGTH: i32 = 109;
