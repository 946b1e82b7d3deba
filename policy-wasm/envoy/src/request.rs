//! What a signed request says of its service, Region and action. Nothing here keeps a credential.

use std::borrow::Cow;

/// Longer than any Region's or service's name.
const MAX_NAME_BYTES: usize = 40;

/// The part of a SigV4 credential that is no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub region: String,
    pub service: String,
}

impl Scope {
    /// From an `Authorization` header.
    pub fn of_authorization(header: &[u8]) -> Option<Self> {
        let fields = header.strip_prefix(b"AWS4-HMAC-SHA256 ")?.split(|&byte| byte == b',');
        let mut fields = fields.map(<[u8]>::trim_ascii);
        let credential = fields.find_map(|field| field.strip_prefix(b"Credential="))?;
        Self::of_credential(str::from_utf8(credential).ok()?)
    }

    /// From the path of a presigned URL.
    pub fn of_path(path: &[u8]) -> Option<Self> {
        Self::of_credential(&field(query(path), "X-Amz-Credential")?)
    }

    /// `<key>/<date>/<region>/<service>/aws4_request`
    fn of_credential(credential: &str) -> Option<Self> {
        let mut parts = credential.strip_suffix("/aws4_request")?.rsplit('/');
        let (service, region, _date, _key) =
            (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
        (is_name(region) && is_name(service))
            .then(|| Self { region: region.to_ascii_lowercase(), service: service.to_owned() })
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// From an `X-Amz-Target` header, such as `AmazonSSM.GetParameter`.
pub fn target_action(header: &[u8]) -> Option<&str> {
    Some(str::from_utf8(header).ok()?.rsplit_once('.')?.1)
}

/// From the query string of a path.
pub fn path_action(path: &[u8]) -> Option<Cow<'_, str>> {
    field(query(path), "Action")
}

/// From a form body. Unless it is `complete`, its last field may be cut short and does not count.
pub fn form_action(body: &[u8], complete: bool) -> Option<Cow<'_, str>> {
    let whole = if complete { body.len() } else { body.iter().rposition(|&byte| byte == b'&')? };
    field(body.get(..whole)?, "Action")
}

/// Whether a `Content-Type` header announces a form.
pub fn is_form(header: &[u8]) -> bool {
    let media_type = header.split(|&byte| byte == b';').next().unwrap_or_default();
    media_type.trim_ascii().eq_ignore_ascii_case(b"application/x-www-form-urlencoded")
}

fn query(path: &[u8]) -> &[u8] {
    path.splitn(2, |&byte| byte == b'?').nth(1).unwrap_or_default()
}

fn field<'a>(form: &'a [u8], name: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ignores_other_schemes_and_broken_scopes() {
        for header in [
            "Bearer Credential=key/20270101/us-east-1/ssm/aws4_request",
            "AWS4-ECDSA-P256-SHA256 Credential=key/20270101/ssm/aws4_request",
            "AWS4-HMAC-SHA256 Credential=us-east-1/ssm/aws4_request",
            "AWS4-HMAC-SHA256 Credential=key/20270101//ssm/aws4_request",
            "AWS4-HMAC-SHA256 Credential=key/20270101/us east/ssm/aws4_request",
            "AWS4-HMAC-SHA256 Credential=key/20270101/us-east-1/ssm",
        ] {
            assert_eq!(Scope::of_authorization(header.as_bytes()), None, "{header}");
        }
    }

    #[test]
    fn finds_the_action_in_each_protocol() {
        assert_eq!(target_action(b"AmazonSSM.GetParameter"), Some("GetParameter"));
        assert_eq!(target_action(b"com.amazonaws.v1.Trail.Lookup"), Some("Lookup"));
        assert_eq!(path_action(b"/?Version=1&Action=Describe").as_deref(), Some("Describe"));
        assert_eq!(path_action(b"/Action=Describe"), None);
        assert!(is_form(b"Application/X-WWW-Form-Urlencoded; charset=utf-8"));
        assert!(!is_form(b"application/json"));
    }

    proptest! {
        #[test]
        fn reads_the_scope_from_a_header_or_a_url(
            key in "[A-Z0-9/]{1,20}",
            region in "[a-z0-9-]{1,40}",
            service in "[a-z0-9-]{1,40}",
            gap in " {0,2}",
        ) {
            let credential = format!("{key}/20270101/{region}/{service}/aws4_request");
            let header = format!("AWS4-HMAC-SHA256 {gap}Credential={credential},{gap}Signature=0");
            let path = format!("/?A=1&X-Amz-Credential={}", credential.replace('/', "%2F"));
            let scope = Some(Scope { region, service });
            prop_assert_eq!(&Scope::of_authorization(header.as_bytes()), &scope);
            prop_assert_eq!(&Scope::of_path(path.as_bytes()), &scope);
        }

        #[test]
        fn arbitrary_bytes_never_give_an_odd_region(bytes in any::<Vec<u8>>()) {
            let start = b"AWS4-HMAC-SHA256 Credential=k/d/".as_slice();
            let header = [start, &bytes[..bytes.len() % 4], b"/ssm/aws4_request"].concat();
            let scopes = [Scope::of_authorization(&header), Scope::of_path(&bytes)];
            prop_assert!(scopes.iter().flatten().all(|scope| is_name(&scope.region)));
        }

        #[test]
        fn a_cut_form_gives_the_whole_action_or_none(
            before in "([a-z]{1,5}(Action)?=[a-z%+]{0,5}&){0,3}",
            action in "[A-Za-z]{1,20}",
            after in "(&[a-z]{1,5}=[a-z]{0,5}){0,3}",
        ) {
            let body = format!("{before}Action={action}{after}").into_bytes();
            prop_assert_eq!(form_action(&body, true), Some(Cow::from(&action)));
            for cut in 0..body.len() {
                prop_assert!(form_action(&body[..cut], false).is_none_or(|found| found == action));
            }
        }
    }
}
