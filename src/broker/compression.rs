//! The four codecs, in the framing that the official clients use.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::ZlibEncoder;
use flate2::{Decompress, FlushDecompress};
use pulsar::proto::CompressionType;

use super::Compression;
use super::frame::MAX_MESSAGE_BYTES;

impl Compression {
    pub(super) fn to_wire(self) -> CompressionType {
        match self {
            Self::None => CompressionType::None,
            Self::Lz4 => CompressionType::Lz4,
            Self::Zlib => CompressionType::Zlib,
            Self::Zstd => CompressionType::Zstd,
            Self::Snappy => CompressionType::Snappy,
        }
    }

    pub(super) fn compress(self, plain: Bytes) -> io::Result<Bytes> {
        let packed = match self {
            Self::None => return Ok(plain),
            Self::Lz4 => lz4_flex::block::compress(&plain),
            Self::Zlib => {
                let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&plain)?;
                encoder.finish()?
            }
            Self::Zstd => zstd::bulk::compress(&plain, zstd::DEFAULT_COMPRESSION_LEVEL)?,
            Self::Snappy => snap::raw::Encoder::new().compress_vec(&plain)?,
        };
        Ok(packed.into())
    }
}

/// Yields exactly the `size` bytes that the metadata announces, or says why not.
pub fn decompress(codec: i32, packed: &Bytes, size: usize) -> Result<Bytes, String> {
    let codec = CompressionType::try_from(codec)
        .map_err(|_| format!("it is compressed with an unknown codec, number {codec}"))?;
    let unpack: fn(&[u8], &mut [u8]) -> Option<usize> = match codec {
        CompressionType::None => return Ok(packed.clone()),
        CompressionType::Lz4 => |from, to| lz4_flex::block::decompress_into(from, to).ok(),
        CompressionType::Zlib => inflate,
        CompressionType::Zstd => |from, to| zstd::bulk::decompress_to_buffer(from, to).ok(),
        CompressionType::Snappy => |from, to| snap::raw::Decoder::new().decompress(from, to).ok(),
    };
    if size > MAX_MESSAGE_BYTES {
        return Err(format!(
            "it decompresses to {size} bytes, and the limit is {MAX_MESSAGE_BYTES}"
        ));
    }
    // The spare byte shows a payload that is longer than announced.
    let mut plain = vec![0; size + 1];
    if (size > 0 || !packed.is_empty()) && unpack(packed, &mut plain) != Some(size) {
        return Err(format!("its {} data is corrupt", codec.as_str_name()));
    }
    plain.truncate(size);
    Ok(plain.into())
}

/// The Java client flushes its stream but never ends it, so no end is asked for.
fn inflate(packed: &[u8], plain: &mut [u8]) -> Option<usize> {
    let mut inflater = Decompress::new(true);
    inflater
        .decompress(packed, plain, FlushDecompress::Sync)
        .ok()?;
    Some(inflater.total_out() as usize)
}
