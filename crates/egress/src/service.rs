//! Something that the supervisor answers itself, on the proxy's own address.

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

#[async_trait]
pub trait Service: Send + Sync {
    /// The proxy refuses a larger request before buffering it.
    fn body_limit(&self) -> usize;
    /// The request comes from inside the sandbox, with the service's prefix taken off its path.
    async fn call(&self, request: Request<Bytes>) -> Response<Body>;
}

pub fn text_response(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(text.into()).map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response
}
