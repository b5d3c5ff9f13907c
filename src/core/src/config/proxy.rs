//! Reads `proxy`, the URL of the HTTP or SOCKS5 proxy through which a channel connects.

use super::table::Item;
use super::{ConfigError, Endpoint, Setting};
use crate::message::Name;
use percent_encoding::percent_decode_str;
use std::fmt;
use std::str::FromStr;

/// SOCKS5 gives the length of a user name or a password in one byte.
const MAX_SOCKS_FIELD_LEN: usize = 255;

/// A proxy. Neither `Debug` nor `Display` shows its login.
#[derive(Clone, PartialEq)]
pub struct ProxyDef {
    pub protocol: ProxyProtocol,
    pub endpoint: Endpoint,
    pub login: Option<ProxyLogin>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProxyProtocol {
    Http,
    Socks5,
}

/// There is no `Debug`, because of the password.
#[derive(Clone, PartialEq)]
pub struct ProxyLogin {
    pub user: String,
    pub password: String,
}

/// No variant holds any of the URL, since a mistyped URL may have its password anywhere.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadProxy {
    #[error(
        "expected http://HOST:PORT or socks5://HOST:PORT, with USER:PASSWORD@ before the host if \
         the proxy needs a login; in the user and the password, write each character that is not a \
         letter or a digit as a percent escape, such as %2F for /"
    )]
    Syntax,
    #[error(
        "only http:// and socks5:// proxies are supported; a channel's TLS passes through either \
         kind unchanged"
    )]
    Scheme,
    #[error("add the proxy's port after its host, as in http://proxy.example:3128")]
    NoPort,
    #[error("a SOCKS5 login needs both a user and a password, each of 1 to 255 bytes")]
    SocksLogin,
}

impl ProxyDef {
    pub(super) fn read(item: &Item, partner: &Name) -> Result<Self, ConfigError> {
        let example = "\"http://proxy.example:3128\"";
        let url = Setting::read_url(item, '@', example, "PROXY_URL")?.resolve(partner)?.concat();
        url.parse()
            .map_err(|why: BadProxy| item.place().error("`proxy` is not valid", why.to_string()))
    }
}

impl FromStr for ProxyDef {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        let text = text.trim();
        let url: http::Uri = text.parse().map_err(|_| BadProxy::Syntax)?;
        let protocol = match &*url.scheme_str().ok_or(BadProxy::Syntax)?.to_ascii_lowercase() {
            "http" => ProxyProtocol::Http,
            // Other programs use socks5h to say that the proxy looks up host names. Here it always
            // does.
            "socks5" | "socks5h" => ProxyProtocol::Socks5,
            _ => return Err(BadProxy::Scheme),
        };
        // An unescaped /, ? or # in a password would turn the user's name into the host.
        if url.path() != "/" || text.contains(['?', '#']) {
            return Err(BadProxy::Syntax);
        }
        let authority = url.authority().ok_or(BadProxy::Syntax)?;
        let (login, address) = match authority.as_str().rsplit_once('@') {
            Some((login, address)) => (Some(login.parse::<ProxyLogin>()?), address),
            None => (None, authority.as_str()),
        };
        if address == authority.host() {
            return Err(BadProxy::NoPort);
        }
        let fits_socks = |text: &String| (1..=MAX_SOCKS_FIELD_LEN).contains(&text.len());
        if let (ProxyProtocol::Socks5, Some(login)) = (protocol, &login)
            && !(fits_socks(&login.user) && fits_socks(&login.password))
        {
            return Err(BadProxy::SocksLogin);
        }
        Ok(Self { protocol, endpoint: address.parse().map_err(|_| BadProxy::Syntax)?, login })
    }
}

impl FromStr for ProxyLogin {
    type Err = BadProxy;

    fn from_str(text: &str) -> Result<Self, BadProxy> {
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        let decode = |text| {
            percent_decode_str(text).decode_utf8().map(String::from).or(Err(BadProxy::Syntax))
        };
        Ok(Self { user: decode(user)?, password: decode(password)? })
    }
}

impl fmt::Display for ProxyDef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = match self.protocol {
            ProxyProtocol::Http => "http",
            ProxyProtocol::Socks5 => "socks5",
        };
        write!(f, "{scheme}://{}", self.endpoint)
    }
}

impl fmt::Debug for ProxyDef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_address_and_the_decoded_login() {
        let proxy: ProxyDef = " HTTP://corp%5Cann:p%2Fw:d@Proxy.example:3128/\n".parse().unwrap();
        assert_eq!(
            format!("{proxy} {proxy:?}"),
            "http://Proxy.example:3128 http://Proxy.example:3128"
        );
        let login = proxy.login.unwrap();
        assert_eq!((&*login.user, &*login.password), ("corp\\ann", "p/w:d"));
        assert_eq!(
            "socks5h://[::1]:1080".parse::<ProxyDef>().unwrap().to_string(),
            "socks5://[::1]:1080"
        );
    }

    #[test]
    fn a_bad_url_names_its_fault() {
        let cases = [
            ("proxy.example:3128", BadProxy::Syntax),
            ("http://ann:12/34@proxy.example:3128", BadProxy::Syntax),
            ("http://ann:12#34@proxy.example:3128", BadProxy::Syntax),
            ("http://proxy.example:99999", BadProxy::Syntax),
            ("", BadProxy::Syntax),
            ("https://proxy.example:3128", BadProxy::Scheme),
            ("http://ann:pw@proxy.example", BadProxy::NoPort),
            ("socks5://ann@proxy.example:1080", BadProxy::SocksLogin),
        ];
        for (url, fault) in cases {
            assert_eq!(url.parse::<ProxyDef>(), Err(fault), "{url}");
        }
    }
}
