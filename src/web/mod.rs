//! Serves a snapshot over HTTP.

mod negotiate;
mod routes;
mod scrape;
mod security;
mod server;
mod status;

pub use routes::Site;
pub use security::Security;
pub use server::serve;

type Request = hyper::Request<hyper::body::Incoming>;
type Body = http_body_util::combinators::BoxBody<bytes::Bytes, std::io::Error>;
type Response = hyper::Response<Body>;
