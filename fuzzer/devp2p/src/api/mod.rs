//! A node's two HTTP interfaces: the Engine API, and JSON-RPC for reading its chain.

mod engine;
mod payload;
mod read;

pub(crate) use engine::Status;
pub(crate) use payload::Payload;
pub(crate) use read::AccountView;

use dissent_devnet::Endpoints;
use jsonwebtoken::EncodingKey;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::time::Duration;

const MAX_REPLY: u64 = 1 << 28;
const METHOD_NOT_FOUND: i64 = -32601;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    /// The node answered with an error, or with something else than was asked for.
    #[error("{0}")]
    Refused(String),
    /// It does not speak JSON-RPC there, or lacks the method. That says nothing of a block.
    #[error("{0}")]
    Unusable(String),
    #[error("{0}")]
    Unreachable(#[from] ureq::Error),
}

#[derive(Clone)]
pub(crate) struct Api {
    agent: ureq::Agent,
    http: SocketAddr,
    engine: SocketAddr,
    secret: EncodingKey,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

impl Api {
    pub(crate) fn new(endpoints: &Endpoints, time: Duration) -> Self {
        // A proxy from the environment, or a redirect, would take requests off loopback.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        Self {
            agent: config.timeout_global(Some(time)).http_status_as_error(false).build().into(),
            http: endpoints.http,
            engine: endpoints.engine,
            secret: EncodingKey::from_secret(endpoints.jwt_secret.as_slice()),
        }
    }

    fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, ApiError> {
        let refused =
            |cause: &dyn std::fmt::Display| ApiError::Refused(format!("{method}: {cause}"));
        let request = if method.starts_with("engine_") {
            let claims = json!({ "iat": jsonwebtoken::get_current_timestamp() });
            let token = jsonwebtoken::encode(&Default::default(), &claims, &self.secret)
                .map_err(|error| refused(&error))?;
            self.agent
                .post(format!("http://{}", self.engine))
                .header("Authorization", format!("Bearer {token}"))
        } else {
            self.agent.post(format!("http://{}", self.http))
        };
        let body =
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
        let reply = request
            .content_type("application/json")
            .send(body)?
            .body_mut()
            .with_config()
            .limit(MAX_REPLY)
            .read_to_vec()?;
        let unusable =
            || ApiError::Unusable(format!("{method}: {:.200}", String::from_utf8_lossy(&reply)));
        match serde_json::from_slice(&reply).map_err(|_| unusable())? {
            Reply { error: Some(error), .. } if error["code"] == METHOD_NOT_FOUND => {
                Err(unusable())
            }
            Reply { error: Some(error), .. } => Err(refused(&error)),
            Reply { result, .. } => serde_json::from_value(result).map_err(|error| refused(&error)),
        }
    }
}
