//! A limiter with a generated gRPC client, and short ways to write its calls.

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::Entry;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::Code;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_client::RateLimitServiceClient;
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use envoy_types::pb::google::protobuf::UInt64Value;
use serde_json::{Value, json};
use tonic::transport::Channel;

use crate::support::App;

pub const OK: Code = Code::Ok;

pub struct Limiter {
    pub app: App,
    pub channel: Channel,
}

impl Limiter {
    pub async fn start(flags: &[&str]) -> Self {
        let app = App::start(&[flags, &["--grpc-listen", "127.0.0.1:0"]].concat()).await;
        let endpoint = Channel::from_shared(format!("http://{}", app.grpc_addr.unwrap()));
        let channel = endpoint.unwrap().connect().await.unwrap();
        Self { app, channel }
    }

    pub async fn with_rules(rules: &[Value]) -> Self {
        let limiter = Self::start(&[]).await;
        for rule in rules {
            limiter.app.add_rule(rule.clone()).await;
        }
        limiter
    }

    pub async fn call(
        &self,
        token: Option<&str>,
        request: RateLimitRequest,
    ) -> tonic::Result<RateLimitResponse> {
        let mut request = tonic::Request::new(request);
        if let Some(token) = token {
            let value = format!("Bearer {token}").parse().unwrap();
            request.metadata_mut().insert("authorization", value);
        }
        let mut client = RateLimitServiceClient::new(self.channel.clone());
        Ok(client.should_rate_limit(request).await?.into_inner())
    }

    /// An anonymous call that must be enforced.
    pub async fn send(&self, request: RateLimitRequest) -> RateLimitResponse {
        let response = self.call(None, request).await.unwrap();
        assert_eq!(header(&response, "x-ratelimit-degraded"), None);
        response
    }

    pub async fn ask(&self, descriptors: &[RateLimitDescriptor]) -> RateLimitResponse {
        self.send(request(descriptors)).await
    }

    pub async fn passes(&self, count: usize, descriptors: &[RateLimitDescriptor]) -> usize {
        let mut allowed = 0;
        for _ in 0..count {
            allowed += usize::from(self.ask(descriptors).await.overall_code() == OK);
        }
        allowed
    }

    pub async fn remaining(&self, user: &str) -> Value {
        let peek = self.app.check(json!({"user_id": user, "peek": true})).await;
        peek.json["remaining"].clone()
    }
}

pub fn request(descriptors: &[RateLimitDescriptor]) -> RateLimitRequest {
    RateLimitRequest {
        domain: "shop".into(),
        descriptors: descriptors.into(),
        hits_addend: 0,
    }
}

/// `descriptor("user_id=u1 plan=pro")`
pub fn descriptor(entries: &str) -> RateLimitDescriptor {
    let entry = |text: &str| {
        let (key, value) = text.split_once('=').unwrap();
        Entry {
            key: key.into(),
            value: value.into(),
        }
    };
    RateLimitDescriptor {
        entries: entries.split(' ').map(entry).collect(),
        ..Default::default()
    }
}

pub fn costing(hits: u64, entries: &str) -> RateLimitDescriptor {
    RateLimitDescriptor {
        hits_addend: Some(UInt64Value { value: hits }),
        ..descriptor(entries)
    }
}

pub fn refund(hits: u64, entries: &str) -> RateLimitDescriptor {
    RateLimitDescriptor {
        is_negative_hits: true,
        ..costing(hits, entries)
    }
}

pub fn statuses(response: &RateLimitResponse) -> Vec<(Code, u32)> {
    response
        .statuses
        .iter()
        .map(|status| (status.code(), status.limit_remaining))
        .collect()
}

pub fn header<'a>(response: &'a RateLimitResponse, name: &str) -> Option<&'a str> {
    let mut headers = response.response_headers_to_add.iter();
    Some(
        &headers
            .find(|header| header.key.eq_ignore_ascii_case(name))?
            .value,
    )
}
