//! Sends many HTTP/2 frames with one system call.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

const CAPACITY: usize = 64 << 10;

/// `h2` flushes after each request's body, which would cost more than all else that the sink does.
/// This puts a flush off until the connection's next turn, which always begins with a read.
pub struct Gathering<T> {
    stream: BufWriter<T>,
    has_news: bool,
    owes_flush: bool,
}

impl<T: AsyncWrite> Gathering<T> {
    pub fn new(stream: T) -> Self {
        Self {
            stream: BufWriter::with_capacity(CAPACITY, stream),
            has_news: false,
            owes_flush: false,
        }
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for Gathering<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.owes_flush {
            self.owes_flush = Pin::new(&mut self.stream).poll_flush(context)?.is_pending();
        }
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Gathering<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes));
        self.has_news = true;
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.has_news) {
            self.owes_flush = true;
            context.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
