//! Which path gives what.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, VARY};
use hyper::{HeaderMap, Method, StatusCode};

use super::scrape::{Bodies, inflate};
use super::{Request, Response, negotiate, status};
use crate::refresh::{Fleet, Reloader};

pub struct Site {
    pub(super) fleet: Fleet,
    reloader: Option<Reloader>,
    bodies: Bodies,
}

impl Site {
    pub fn new(fleet: Fleet, reloader: Option<Reloader>) -> Self {
        Self { fleet, reloader, bodies: Bodies::default() }
    }

    pub fn reload(&self) {
        if let Some(reloader) = &self.reloader {
            reloader.reload(&self.fleet);
        }
    }

    pub(super) async fn respond(&self, request: Request) -> Response {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match request.uri().path() {
            "/" => {
                self.refresh(request.headers()).await;
                status::respond(&self.fleet.snapshot(), request.uri().query().unwrap_or_default())
            }
            "/metrics" => self.metrics(request.headers()).await,
            // These never depend on a source: a restart would not mend it, and would lose the counters.
            "/-/healthy" => plain(StatusCode::OK, "queuewatch is healthy.\n"),
            "/-/ready" => plain(StatusCode::OK, "queuewatch is ready.\n"),
            _ => plain(StatusCode::NOT_FOUND, "Not found. Try / or /metrics.\n"),
        }
    }

    async fn refresh(&self, headers: &HeaderMap) {
        if let Some(reloader) = &self.reloader {
            reloader.reload_if_changed(&self.fleet);
        }
        self.fleet.refresh(negotiate::patience(headers)).await;
    }

    async fn metrics(&self, headers: &HeaderMap) -> Response {
        self.refresh(headers).await;
        let format = negotiate::format(headers);
        let Ok(gzipped) = self.bodies.gzipped(&self.fleet, format) else {
            return plain(StatusCode::INTERNAL_SERVER_ERROR, "The metrics could not be encoded.\n");
        };
        let mut response = reply(StatusCode::OK, format.content_type(), gzipped.clone());
        response.headers_mut().insert(VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
        if negotiate::accepts_gzip(headers) {
            response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        } else {
            *response.body_mut() = inflate(gzipped);
        }
        response
    }
}

pub(super) fn plain(status: StatusCode, text: &'static str) -> Response {
    reply(status, "text/plain; charset=utf-8", text.into())
}

pub(super) fn reply(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body).map_err(|never| match never {}).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
