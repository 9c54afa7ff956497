//! Service Bus connection strings. No error repeats any part of one.

use secrecy::SecretString;
use url::Url;

use super::EntityPath;
use crate::config::FromText;
use crate::model::Name;

#[derive(Debug)]
pub struct ConnectionString {
    pub host: String,
    pub port: Option<u16>,
    pub credential: Credential,
    pub entity: Option<Name>,
    pub emulator: bool,
    pub websockets: bool,
}

#[derive(Debug)]
pub enum Credential {
    Key {
        name: String,
        key: SecretString,
    },
    Signature(SecretString),
    /// The string has none of its own.
    Entra,
}

impl ConnectionString {
    pub fn for_entra(host: String) -> Self {
        Self {
            host,
            port: None,
            credential: Credential::Entra,
            entity: None,
            emulator: false,
            websockets: false,
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let fault = |problem: &str| format!("the connection string {problem}");
        // Docker's env files keep the quotes that a shell would have removed.
        let parts =
            text.trim().trim_matches(['"', '\'']).split(';').filter(|part| !part.trim().is_empty());
        let mut fields: Vec<(String, &str)> = Vec::new();
        for part in parts {
            let (key, value) = part.split_once('=').ok_or_else(|| {
                fault("is not of the form Endpoint=sb://HOST/;SharedAccessKeyName=NAME;SharedAccessKey=KEY")
            })?;
            let key = key.trim().to_ascii_lowercase();
            if fields.iter().any(|(earlier, _)| *earlier == key) {
                return Err(fault("has one of its fields twice; it may have been pasted twice"));
            }
            fields.push((key, value.trim()));
        }
        let field =
            |name: &str| fields.iter().find(|(key, _)| key == name).map(|(_, value)| *value);
        let is =
            |name, value: &str| field(name).is_some_and(|given| given.eq_ignore_ascii_case(value));

        let (host, port) = field("endpoint").and_then(endpoint).ok_or_else(|| {
            fault("needs Endpoint=sb://HOST/; in a shell, put quotes around it, since `;` ends a command")
        })?;
        let credential = match ["sharedaccesskeyname", "sharedaccesskey", "sharedaccesssignature"]
            .map(field)
        {
            [Some(name), Some(key), None] if !name.is_empty() && !key.is_empty() => {
                Credential::Key { name: name.into(), key: key.into() }
            }
            [None, None, Some(token)] if token.starts_with("SharedAccessSignature ") => {
                Credential::Signature(token.into())
            }
            [None, None, None] if field("authentication").is_some() => Credential::Entra,
            [None, None, None] => {
                return Err(fault(
                    "has no key; in a shell, put quotes around it, since `;` ends a command. For Entra ID, use `namespace`",
                ));
            }
            [_, _, None] => {
                return Err(fault("needs both SharedAccessKeyName and SharedAccessKey"));
            }
            [_, _, Some(_)] => {
                return Err(fault(
                    "needs either a key or SharedAccessSignature=SharedAccessSignature sr=...",
                ));
            }
        };
        let entity = field("entitypath").filter(|path| !path.is_empty()).map(EntityPath::from_text);
        Ok(Self {
            host,
            port,
            credential,
            entity: entity
                .transpose()
                .map_err(|_| fault("has an EntityPath that is not a name"))?
                .map(|path| path.0),
            emulator: is("usedevelopmentemulator", "true"),
            websockets: is("transporttype", "AmqpWebSockets"),
        })
    }
}

/// The host and port of an address, with or without its scheme.
pub(super) fn endpoint(text: &str) -> Option<(String, Option<u16>)> {
    let address = text.split_once("://").map_or(text, |(_, address)| address).trim_end_matches('/');
    let plain = address.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c));
    let url =
        Url::parse(&format!("sb://{}", address.to_ascii_lowercase())).ok().filter(|_| plain)?;
    Some((url.host_str()?.to_owned(), url.port()))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const FIELDS: [(&str, &str); 4] = [
        ("Endpoint", "sb://Shop.servicebus.windows.net/"),
        ("SharedAccessKeyName", "Watch"),
        ("SharedAccessKey", "hunter2+/Ab=="),
        ("EntityPath", "Orders/EU"),
    ];

    #[test]
    fn case_order_spaces_and_quotes_make_no_difference() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let mut fields = FIELDS;
            random.shuffle(&mut fields);
            let mut text = String::new();
            for (key, value) in fields {
                let key =
                    [key.into(), key.to_lowercase(), key.to_uppercase()][random.usize(..3)].clone();
                let space = ["", " ", "\r\n"][random.usize(..3)];
                text += &format!("{space}{key}={value}{space};");
            }
            let quote = ["", "\"", "'"][random.usize(..3)];
            let text = format!("{quote}{}{quote}\n", &text[..text.len() - random.usize(..2)]);

            let parsed = ConnectionString::parse(&text).unwrap();
            assert_eq!(
                (&*parsed.host, parsed.entity.as_deref()),
                ("shop.servicebus.windows.net", Some("Orders/EU"))
            );
            let Credential::Key { name, key } = parsed.credential else { panic!("{text}") };
            assert_eq!((&*name, key.expose_secret()), (FIELDS[1].1, FIELDS[2].1));
        }
    }

    #[test]
    fn the_other_forms_are_told_apart() {
        let parse =
            |rest: &str| ConnectionString::parse(&format!("Endpoint=sb://localhost:5673;{rest}"));
        let signed =
            parse("SharedAccessSignature=SharedAccessSignature sr=a&sig=b%3D&se=1&skn=c").unwrap();
        assert!(
            matches!(signed.credential, Credential::Signature(t) if t.expose_secret().ends_with("skn=c"))
        );
        let entra = parse("Authentication=Managed Identity;TransportType=AmqpWebSockets").unwrap();
        assert!(matches!(entra.credential, Credential::Entra) && entra.websockets);
        let emulator =
            parse("SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=True").unwrap();
        assert_eq!((emulator.emulator, emulator.port), (true, Some(5673)));
        assert!(parse("").unwrap_err().contains("put quotes around it"));
        assert!(parse("SharedAccessKey=b").unwrap_err().contains("needs both"));
    }

    #[test]
    fn a_damaged_string_is_never_repeated_in_an_error() {
        let valid = FIELDS.map(|(key, value)| format!("{key}={value}")).join(";");
        let texts = lab::mutate::mutations(valid.as_bytes(), 5000);
        let errors: Vec<_> = texts
            .filter_map(|text| ConnectionString::parse(&String::from_utf8_lossy(&text)).err())
            .collect();
        assert!(errors.len() > 1000 && errors.iter().all(|error| !error.contains("hunter")));
    }
}
