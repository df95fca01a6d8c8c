//! Addresses to which a secret may be sent.

use std::net::IpAddr;
use std::str::FromStr;

use reqwest::Url;
use serde::{Deserialize, Deserializer, de};

/// An https URL, or an http one that stays on this machine.
#[derive(Clone)]
pub struct Endpoint(Url);

impl Endpoint {
    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn join(&self, path: &str) -> String {
        format!("{}/{path}", self.0.as_str().trim_end_matches('/'))
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.0.host_str().unwrap_or_default();
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

/// No error repeats the text, which may hold a secret.
impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NOT_A_URL: &str = "this must be a URL that starts with https://";
        let endpoint = Self(Url::parse(text).map_err(|_| NOT_A_URL)?);
        if !endpoint.0.username().is_empty() || endpoint.0.password().is_some() {
            return Err("a URL must not hold a user or a password");
        }
        match endpoint.0.scheme() {
            "https" => Ok(endpoint),
            "http" if endpoint.is_loopback() => Ok(endpoint),
            "http" => Err("plain http is allowed only to loopback; use https"),
            _ => Err(NOT_A_URL),
        }
    }
}

/// A service's base, to which paths are added.
impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let endpoint: Self = String::deserialize(input)?.parse().map_err(de::Error::custom)?;
        if endpoint.0.query().is_some() || endpoint.0.fragment().is_some() {
            return Err(de::Error::custom("this URL must not hold `?` or `#`"));
        }
        Ok(endpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_goes_only_to_loopback() {
        for url in
            ["https://ntfy.example", "http://127.0.0.1:80", "http://[::1]", "HTTP://LocalHost/"]
        {
            assert!(url.parse::<Endpoint>().is_ok(), "{url}");
        }
        for url in [
            "http://ntfy.example",
            "http://192.0.2.1",
            "http://0.0.0.0",
            "http://127.0.0.1.example",
            "http://localhost.example",
            "http://localhost@ntfy.example",
            "https://user:password@ntfy.example",
            "ftp://localhost",
            "ntfy.example",
        ] {
            assert!(url.parse::<Endpoint>().is_err(), "{url}");
        }
    }
}
