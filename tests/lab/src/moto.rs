//! moto, an emulator of SQS and CloudWatch that others wrote.

use std::time::Duration;

use serde_json::{Value, json};

use crate::process::{self, Server};
use crate::{http, sqs};

pub const REGION: &str = sqs::REGION;
const ACCOUNT: &str = "123456789012";

pub struct Moto {
    port: u16,
    client: reqwest::Client,
    _server: Server,
}

impl Moto {
    pub async fn start() -> Self {
        let port = process::free_port();
        let mut command = process::command("moto_server");
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]);
        let mut server = Server::spawn(command, process::scratch());
        let probe = format!("http://127.0.0.1:{port}/moto-api/");
        server.ready(async |_| http::get(&probe).await).await;
        let moto = Self { port, client: http::client(), _server: server };
        // moto loads each service on its first request, which can outlast the exporter's timeout.
        moto.sqs("ListQueues", json!({})).await;
        moto.put_metric("warm-up", "NumberOfMessagesSent", 0.0).await;
        moto
    }

    /// The value for `endpoint_url`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn queue_url(&self, queue: &str) -> String {
        format!("{}/{ACCOUNT}/{queue}", self.url())
    }

    /// Any SQS operation, in the JSON protocol.
    pub async fn sqs(&self, operation: &str, input: Value) -> Value {
        self.call("sqs", &format!("AmazonSQS.{operation}"), input).await
    }

    async fn call(&self, service: &str, target: &str, input: Value) -> Value {
        // moto takes the service and region from the signature's scope, and checks no more of it.
        let scope = format!("test/20250101/{REGION}/{service}/aws4_request");
        let reply = (self.client.post(self.url()))
            .header("authorization", format!("AWS4-HMAC-SHA256 Credential={scope}, Signature=0"))
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", target)
            .body(input.to_string());
        let reply = reply.send().await.expect("reach moto");
        let (status, body) = (reply.status(), reply.text().await.expect("moto's reply"));
        assert!(status.is_success(), "moto answered {target} with {status}: {body}");
        serde_json::from_str(&body).unwrap_or_default()
    }

    /// A name that ends in `.fifo` makes a FIFO queue.
    pub async fn create_queue(&self, queue: &str) {
        self.create(queue, json!({})).await;
    }

    pub async fn create_queue_with_redrive(&self, queue: &str, dead_letters: &str, receives: u32) {
        let arn = format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{dead_letters}");
        let policy = json!({ "deadLetterTargetArn": arn, "maxReceiveCount": receives });
        self.create(queue, json!({ "RedrivePolicy": policy.to_string() })).await;
    }

    async fn create(&self, queue: &str, mut attributes: Value) {
        if queue.ends_with(".fifo") {
            attributes["FifoQueue"] = "true".into();
            attributes["ContentBasedDeduplication"] = "true".into();
        }
        self.sqs("CreateQueue", json!({ "QueueName": queue, "Attributes": attributes })).await;
    }

    pub async fn send(&self, queue: &str, count: usize) {
        for _ in 0..count {
            let body = format!("order {}", fastrand::u64(..));
            let mut input = json!({ "QueueUrl": self.queue_url(queue), "MessageBody": body });
            if queue.ends_with(".fifo") {
                input["MessageGroupId"] = "orders".into();
            }
            self.sqs("SendMessage", input).await;
        }
    }

    /// Receives up to ten messages, hides them for `hidden`, and returns how many there were.
    pub async fn receive(&self, queue: &str, count: usize, hidden: Duration) -> usize {
        let input = json!({
            "QueueUrl": self.queue_url(queue),
            "MaxNumberOfMessages": count,
            "VisibilityTimeout": hidden.as_secs(),
        });
        self.sqs("ReceiveMessage", input).await["Messages"].as_array().map_or(0, Vec::len)
    }

    /// Fails every visible message until the queue's redrive policy has moved it.
    pub async fn dead_letter(&self, queue: &str) {
        let name = "ApproximateNumberOfMessages";
        let input = json!({ "QueueUrl": self.queue_url(queue), "AttributeNames": [name] });
        crate::wait::until("the redrive policy to move every message", async || {
            let received = self.receive(queue, 10, Duration::ZERO).await;
            let reply = self.sqs("GetQueueAttributes", input.clone()).await;
            let done = received == 0 && reply["Attributes"][name] == "0";
            done.then_some(()).ok_or(reply.to_string())
        })
        .await;
    }

    /// moto publishes no SQS metrics itself. The exporter asks only about a queue that holds
    /// messages and that it has not seen empty lately, so send before starting it.
    pub async fn put_age(&self, queue: &str, age: Duration) {
        self.put_metric(queue, "ApproximateAgeOfOldestMessage", age.as_secs_f64()).await;
    }

    pub async fn put_metric(&self, queue: &str, metric: &str, value: f64) {
        let datum = json!({
            "MetricName": metric,
            "Dimensions": [{ "Name": "QueueName", "Value": queue }],
            "Timestamp": jiff::Timestamp::now().as_second(),
            "Value": value,
        });
        let input = json!({ "Namespace": "AWS/SQS", "MetricData": [datum] });
        self.call("monitoring", "GraniteServiceVersion20100801.PutMetricData", input).await;
    }
}
