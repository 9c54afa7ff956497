//! HTTP for the simulated services: who is calling, which service answers, and error formats.

use std::collections::HashMap;
use std::ops::Deref;

use bytes::Bytes;
use hyper::{Request, Response};
use serde_json::json;
use tokio::task::JoinSet;

use super::service::NO_QUEUE;
use super::{Aws, CONTAINER_PATH, Call, State, cloudwatch};
use crate::http::{self, HttpServer};
use crate::tls::{Loopback, terminate_tls};

/// AWS refuses a signature whose time is further than this from its own.
const SKEW_ALLOWED_SECONDS: i64 = 15 * 60;

/// [`Aws`] behind a loopback port, until it is dropped.
pub struct Simulator {
    aws: Aws,
    server: HttpServer,
    terminators: JoinSet<()>,
}

impl Simulator {
    pub async fn start() -> Self {
        let aws = Aws::default();
        let served = aws.clone();
        let server = http::serve(move |request| respond(served.clone(), request));
        Self { aws, server, terminators: JoinSet::new() }
    }

    /// The value for `endpoint_url`.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Also serves HTTPS, as AWS does, and returns that `endpoint_url`.
    pub fn secure(&mut self, tls: &Loopback) -> String {
        let listener = http::listen();
        let url = format!("https://{}", listener.local_addr().expect("a bound address"));
        self.terminators.spawn(terminate_tls(listener, tls.acceptor.clone(), self.server.address));
        url
    }

    pub fn queue_url(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.url(), super::ACCOUNT)
    }
}

impl Deref for Simulator {
    type Target = Aws;

    fn deref(&self) -> &Aws {
        &self.aws
    }
}

pub(super) struct Caller<'a> {
    pub account: String,
    pub region: String,
    host: &'a str,
}

impl Caller<'_> {
    pub fn queue_url(&self, account: &str, name: &str) -> String {
        format!("http://{}/{account}/{name}", self.host)
    }
}

enum Service {
    Sqs,
    CloudWatch,
    Sts(HashMap<String, String>),
    Container,
}

async fn respond(aws: Aws, request: Request<Bytes>) -> Response<Bytes> {
    let (service, mut call) = identify(&request);
    let (response, latency, hung) = {
        let mut state = aws.state();
        let action = call.action.as_str();
        let hung = state.faults.hung.contains(action);
        let response = Response::builder().header("date", http_date(state.now()));
        let response = match state.faults.canned.get(action).cloned() {
            Some((status, body)) => response.status(status).body(body),
            None => match state.answer(&service, &mut call, &request) {
                Ok(body) => service.headers(response).body(body),
                Err(code) => {
                    call.error = Some(code);
                    service.refuse(response, code)
                }
            },
        };
        state.record(call);
        (response.expect("valid headers"), state.faults.latency, hung)
    };
    if hung {
        std::future::pending::<()>().await;
    }
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    response
}

fn header<'a>(request: &'a Request<Bytes>, name: &str) -> &'a str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn http_date(seconds: i64) -> String {
    let time = jiff::Timestamp::from_second(seconds).expect("a time near ours");
    time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

fn identify(request: &Request<Bytes>) -> (Service, Call) {
    let authorization = header(request, "authorization");
    let scope = authorization.split_once("Credential=").map_or("", |(_, scope)| scope);
    let mut scope = scope.split('/');
    let mut call = Call {
        access_key: scope.next().unwrap_or_default().into(),
        region: scope.nth(1).unwrap_or_default().into(),
        ..Call::default()
    };
    let path = request.uri().path();
    let service;
    (service, call.action) = match header(request, "x-amz-target").strip_prefix("AmazonSQS.") {
        Some(operation) => (Service::Sqs, format!("sqs:{operation}")),
        None if path == CONTAINER_PATH => {
            call.subject = authorization.into();
            (Service::Container, "container:GetCredentials".into())
        }
        None => match path.split_once("/operation/") {
            Some((_, operation)) => (Service::CloudWatch, format!("cloudwatch:{operation}")),
            None => {
                let form: HashMap<String, String> =
                    url::form_urlencoded::parse(request.body()).into_owned().collect();
                let action = format!("sts:{}", form.get("Action").map_or("", String::as_str));
                (Service::Sts(form), action)
            }
        },
    };
    (service, call)
}

impl State {
    fn answer(
        &mut self,
        service: &Service,
        call: &mut Call,
        request: &Request<Bytes>,
    ) -> Result<Bytes, &'static str> {
        let now = self.now();
        if signed_at(request).is_some_and(|time| (time - now).abs() > SKEW_ALLOWED_SECONDS) {
            return Err("InvalidSignatureException");
        }
        let account = self.identities.account(&call.access_key, now)?.to_owned();
        if self.faults.denied.contains(call.action.as_str()) {
            return Err("AccessDenied");
        }
        match service {
            Service::Sqs => {
                let input = serde_json::from_slice(request.body());
                let input = input.map_err(|_| "SerializationException")?;
                let host = header(request, "host");
                let caller = Caller { account, region: call.region.clone(), host };
                Ok(self.sqs(&caller, call, &input)?.to_string().into())
            }
            Service::CloudWatch if call.action == "cloudwatch:GetMetricData" => {
                Ok(self.get_metric_data(&account, call, request.body())?.into())
            }
            Service::CloudWatch => Err("InvalidAction"),
            Service::Sts(form) => Ok(self.sts(call, form)?.into()),
            Service::Container => Ok(self.container_credentials().into()),
        }
    }
}

fn signed_at(request: &Request<Bytes>) -> Option<i64> {
    let time: jiff::Timestamp = header(request, "x-amz-date").parse().ok()?;
    Some(time.as_second())
}

type Builder = hyper::http::response::Builder;

impl Service {
    fn headers(&self, response: Builder) -> Builder {
        match self {
            Self::Sqs => response.header("content-type", "application/x-amz-json-1.0"),
            Self::CloudWatch => response
                .header("content-type", "application/cbor")
                .header("smithy-protocol", "rpc-v2-cbor"),
            Self::Sts(_) => response.header("content-type", "text/xml"),
            Self::Container => response.header("content-type", "application/json"),
        }
    }

    fn refuse(&self, response: Builder, code: &str) -> hyper::http::Result<Response<Bytes>> {
        let forbidden = matches!(
            code,
            "AccessDenied" | "RequestThrottled" | "ExpiredToken" | "InvalidSignatureException"
        );
        let message = "The simulator refused the request.";
        let body: Bytes = match self {
            Self::Sqs => {
                // The SDK goes by the header, since the body names this error differently.
                let kind = if code == NO_QUEUE { "QueueDoesNotExist" } else { code };
                let kind = format!("com.amazonaws.sqs#{kind}");
                json!({ "__type": kind, "message": message }).to_string().into()
            }
            Self::CloudWatch => {
                let fields = [("__type", code.into()), ("message", message.into())];
                cloudwatch::encode(&cloudwatch::map(fields)).into()
            }
            Self::Sts(_) => format!(
                "<ErrorResponse><Error><Type>Sender</Type><Code>{code}</Code>\
                 <Message>{message}</Message></Error></ErrorResponse>"
            )
            .into(),
            Self::Container => json!({ "code": code, "message": message }).to_string().into(),
        };
        self.headers(response)
            .status(if forbidden { 403 } else { 400 })
            .header("x-amzn-query-error", format!("{code};Sender"))
            .body(body)
    }
}
