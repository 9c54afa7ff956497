//! Temporary keys: STS's two ways of assuming a role, and the container credential endpoint.

use std::collections::HashMap;

use serde_json::json;

use super::{ACCOUNT, Call, State};

/// Part of every secret key and session token issued here, so that tests can look for leaks.
pub const SECRET: &str = "SIMULATED-AWS-SECRET";
/// The path for `AWS_CONTAINER_CREDENTIALS_FULL_URI`.
pub const CONTAINER_PATH: &str = "/v1/credentials";

#[derive(Default)]
pub(super) struct Identities {
    /// The external id that each role demands.
    roles: HashMap<String, Option<String>>,
    /// The account and expiry of each issued key.
    keys: HashMap<String, (String, i64)>,
}

impl Identities {
    pub fn trust(&mut self, role_arn: &str, external_id: Option<&str>) {
        self.roles.insert(role_arn.into(), external_id.map(Into::into));
    }

    pub fn expire_all(&mut self) {
        self.keys.values_mut().for_each(|(_, expiry)| *expiry = i64::MIN);
    }

    pub fn account(&self, access_key: &str, now: i64) -> Result<&str, &'static str> {
        match self.keys.get(access_key) {
            None => Ok(ACCOUNT),
            Some((account, expiry)) if now < *expiry => Ok(account),
            Some(_) => Err("ExpiredToken"),
        }
    }
}

impl State {
    /// Returns the access key and its expiry.
    fn issue(&mut self, account: &str) -> (String, jiff::Timestamp) {
        let key = format!("ASIASIMULATED{:07}", self.identities.keys.len());
        let expiry = self.now() + self.faults.key_lifetime;
        self.identities.keys.insert(key.clone(), (account.into(), expiry));
        (key, jiff::Timestamp::from_second(expiry).expect("a time near ours"))
    }

    /// The call's subject is the web identity token if there is one, and otherwise the role.
    pub(super) fn sts(
        &mut self,
        call: &mut Call,
        form: &HashMap<String, String>,
    ) -> Result<String, &'static str> {
        let action = call.action.trim_start_matches("sts:");
        let role = form.get("RoleArn").filter(|_| action.starts_with("AssumeRole"));
        let role = role.ok_or("InvalidAction")?;
        call.subject = form.get("WebIdentityToken").unwrap_or(role).clone();
        let demanded = self.identities.roles.get(role).ok_or("AccessDenied")?;
        if demanded.as_ref().is_some_and(|id| form.get("ExternalId") != Some(id)) {
            return Err("AccessDenied");
        }
        let (key, expiry) = self.issue(role.split(':').nth(4).ok_or("ValidationError")?);
        Ok(format!(
            "<{action}Response><{action}Result><Credentials><AccessKeyId>{key}</AccessKeyId>\
             <SecretAccessKey>{SECRET}-key</SecretAccessKey>\
             <SessionToken>{SECRET}-token</SessionToken><Expiration>{expiry}</Expiration>\
             </Credentials></{action}Result></{action}Response>"
        ))
    }

    pub(super) fn container_credentials(&mut self) -> String {
        let (key, expiry) = self.issue(ACCOUNT);
        let credentials = json!({
            "AccessKeyId": key,
            "SecretAccessKey": format!("{SECRET}-key"),
            "Token": format!("{SECRET}-token"),
            "Expiration": expiry.to_string(),
        });
        credentials.to_string()
    }
}
