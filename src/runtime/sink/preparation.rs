//! What is done to a record between the topic and the sink.

use ml_pulsar_sdk::{Decoding, Record, Sink};

use crate::runtime::decode::Decoder;

pub struct Preparation {
    decoder: Option<Decoder>,
}

impl Preparation {
    pub fn new(sink: &dyn Sink) -> Self {
        Self {
            decoder: match sink.decoding() {
                Decoding::Raw => None,
                Decoding::Json(times) => Some(Decoder::new(times)),
            },
        }
    }

    /// The record as the sink is to see it, if that differs; or why it is rejected.
    pub fn apply(&mut self, record: &Record) -> Result<Option<Record>, String> {
        match &mut self.decoder {
            Some(decoder) => decoder.decode(record).map_err(|error| error.to_string()),
            None => Ok(None),
        }
    }
}
