//! Finds the records in any of the forms that CloudTrail's tools wrap them in.

use std::io::Read;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::Json;

/// Lists and wrappers around a record. `lookup-events` needs three.
const MAX_NESTING: usize = 16;

/// The few fields of a record that are ever read. A missing one is empty.
#[derive(Debug, Default)]
pub struct Record {
    pub id: String,
    /// Seconds since 1970.
    pub time: u32,
    pub source: String,
    pub name: String,
    pub region: String,
    pub account: String,
    pub user_agent: String,
    pub error_code: String,
    pub identity: Identity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Identity {
    pub r#type: Option<String>,
    pub arn: Option<String>,
    pub account_id: Option<String>,
    pub access_key_id: Option<String>,
    pub invoked_by: Option<String>,
    pub session_context: Option<SessionContext>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct SessionContext {
    pub session_issuer: Option<Issuer>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "an object")]
pub struct Issuer {
    pub arn: Option<String>,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase", expecting = "a field name")]
enum Field {
    #[serde(rename = "Records", alias = "Events", alias = "CloudTrailEvent", alias = "detail")]
    Wrapped,
    #[serde(rename = "NextToken")]
    NextToken,
    /// Only in digest files, Insights events and aggregated events, none of which is a call.
    #[serde(rename = "digestEndTime", alias = "insightDetails", alias = "timeWindow")]
    NoCall,
    #[serde(rename = "eventID")]
    EventId,
    EventTime,
    EventSource,
    EventName,
    AwsRegion,
    RecipientAccountId,
    UserAgent,
    ErrorCode,
    UserIdentity,
    #[serde(other)]
    Other,
}

/// Hands over every record in `source`, and says whether the last page points to a next one.
pub fn read(source: impl Read, each: &mut dyn FnMut(Record)) -> Result<bool> {
    let mut json = Json::new(source);
    anyhow::ensure!(json.peek()?.is_some(), "there is nothing in it");
    let mut finder = Finder { each, has_next_page: false };
    while json.peek()?.is_some() {
        finder.has_next_page = false;
        finder.node(&mut json, 0)?;
    }
    Ok(finder.has_next_page)
}

struct Finder<'a> {
    each: &'a mut dyn FnMut(Record),
    has_next_page: bool,
}

impl Finder<'_> {
    fn node(&mut self, json: &mut Json<impl Read>, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            Err(json.error(&format!("records are nested deeper than the limit of {MAX_NESTING}")))
        } else if json.take(b'{')? {
            self.object(json, depth)
        } else if json.take(b'[')? {
            json.entries(b']', |json| self.node(json, depth + 1))
        } else if json.peek()? == Some(b'"') {
            let mut inner = Json::of(json.value()?);
            let outcome = self.node(&mut inner, depth + 1).and_then(|()| match inner.peek()? {
                Some(_) => Err(inner.unexpected("the end of the string")),
                None => Ok(()),
            });
            outcome.map_err(|error| json.error(&format!("in the string that ends here, {error}")))
        } else {
            Err(json.unexpected("CloudTrail records in JSON"))
        }
    }

    fn object(&mut self, json: &mut Json<impl Read>, depth: usize) -> Result<()> {
        let (mut record, mut time, mut is_call) = (Record::default(), None, true);
        json.entries(b'}', |json| {
            let field = json.value()?;
            json.expect(b':')?;
            match field {
                Field::Wrapped => {
                    is_call = false;
                    self.node(json, depth + 1)?;
                }
                Field::NoCall => {
                    is_call = false;
                    json.value::<IgnoredAny>()?;
                }
                Field::NextToken => self.has_next_page = !text(json)?.is_empty(),
                Field::EventId => record.id = text(json)?,
                Field::EventTime => time = Some(seconds(json)?),
                Field::EventSource => record.source = text(json)?,
                Field::EventName => record.name = text(json)?,
                Field::AwsRegion => record.region = text(json)?,
                Field::RecipientAccountId => record.account = text(json)?,
                Field::UserAgent => record.user_agent = text(json)?,
                Field::ErrorCode => record.error_code = text(json)?,
                Field::UserIdentity => {
                    record.identity = json.value::<Option<_>>()?.unwrap_or_default()
                }
                Field::Other => _ = json.value::<IgnoredAny>()?,
            }
            Ok(())
        })?;
        let missing = match time {
            _ if !is_call => return Ok(()),
            None => "eventTime",
            Some(_) if record.source.is_empty() => "eventSource",
            Some(_) if record.name.is_empty() => "eventName",
            Some(time) => {
                (self.each)(Record { time, ..record });
                return Ok(());
            }
        };
        Err(json.error(&format!(
            "the object that ends here is not a CloudTrail record: it has no {missing}"
        )))
    }
}

fn text(json: &mut Json<impl Read>) -> Result<String> {
    Ok(json.value::<Option<_>>()?.unwrap_or_default())
}

fn seconds(json: &mut Json<impl Read>) -> Result<u32> {
    let time = text(json)?.parse::<Timestamp>().ok();
    time.and_then(|time| time.as_second().try_into().ok()).ok_or_else(|| {
        json.error("eventTime is not a time with a zone, such as 2026-12-01T09:30:00Z")
    })
}
