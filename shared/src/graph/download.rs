//! Downloading one revision of a file: one long response if all goes well, resumed from the last
//! good byte if not.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::time::{Instant, timeout};

use super::client::Graph;
use super::headers::{self, ContentRange};
use super::retry::Policy;
use super::route::ContentRequest;
use crate::source::{ContentRevision, DownloadRequest, ItemError, SourceError, SourceResult};

/// Attempts and the stall budget are per segment. A file of one segment is asked for without a
/// range.
const SEGMENT: u64 = 4 << 20;
/// The most that is read past, to resume from a source that has never honoured `Range`. It must fit
/// one invocation.
const MAX_REPEATED: u64 = 2 << 30;

/// Reads one revision over one connection, and checks that all its responses fit together.
pub struct Download {
    graph: Graph,
    request: DownloadRequest,
    /// Names the download, for counting attempts.
    call: String,
    revision: Option<ContentRevision>,
    response: Option<Response>,
    offset: u64,
    /// Where to stop, if not at the end of the file.
    end: Option<u64>,
    /// Bytes that are coming a second time, because the response is the whole file.
    repeated: u64,
    is_resumed: bool,
    stall_budget: Duration,
    time_left: Duration,
}

impl Download {
    /// Prepares to read from the start or, with `resume`, from an offset of a known revision.
    /// `stall_budget` is how long one segment may take.
    pub fn new(
        graph: &Graph,
        request: DownloadRequest,
        resume: Option<(ContentRevision, u64)>,
        stall_budget: Duration,
    ) -> Self {
        let (revision, offset) = resume.unzip();
        Self {
            graph: graph.clone(),
            call: format!("{}/content", request.path()),
            request,
            revision,
            response: None,
            offset: offset.unwrap_or(0),
            end: None,
            repeated: 0,
            is_resumed: false,
            stall_budget,
            time_left: stall_budget,
        }
    }

    /// Sends the first request, unless that has been done, and returns what the response says.
    pub async fn open(&mut self) -> Result<ContentRevision, ItemError> {
        if !self.is_complete() && self.response.is_none() {
            self.connect().await?;
        }
        Ok(self.revision.clone().unwrap_or_default())
    }

    /// Returns what is left, if its ranges can be asked for one by one and are sure to fit
    /// together. A file that is not of its listed size may be made anew for each response.
    pub(super) fn divisible_rest(&self) -> Option<Range<u64>> {
        let revision = self
            .revision
            .as_ref()
            .filter(|revision| revision.is_ranged && revision.etag.is_some())?;
        revision.size.filter(|size| *size == self.request.listed_size).map(|size| self.offset..size)
    }

    /// Ends the download at this offset, and leaves the rest of the response unread.
    pub(super) fn stop_at(&mut self, end: u64) {
        self.end = Some(end);
    }

    /// Prepares to read another range of the same revision.
    pub(super) fn of_range(&self, range: Range<u64>, url: Option<String>) -> Self {
        let request = DownloadRequest { url, ..self.request.clone() };
        let resume = self.revision.clone().zip(Some(range.start));
        Self { end: Some(range.end), ..Self::new(&self.graph, request, resume, self.stall_budget) }
    }

    /// Returns the newest download URL, for whoever goes on later.
    pub(super) fn url(&self) -> Option<String> {
        self.request.url.clone()
    }

    /// Whether the bytes so far come from more than one response.
    pub(super) fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// Returns the next bytes, or `None` after the last of a whole response.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ItemError> {
        loop {
            match self.read().await {
                Ok(Some(chunk)) => return Ok(Some(chunk)),
                Ok(None) => {
                    self.graph.clear_failures(&self.segment_call());
                    return Ok(None);
                }
                Err(error) => {
                    self.response = None;
                    self.back_off(error).await?;
                    self.connect().await?;
                }
            }
        }
    }

    fn size(&self) -> Option<u64> {
        self.revision.as_ref()?.size
    }

    fn is_complete(&self) -> bool {
        self.end.or(self.size()) == Some(self.offset)
    }

    /// Names the segment being read, so that progress earns new attempts, also after a pause.
    fn segment_call(&self) -> String {
        format!("{} {}", self.call, self.offset / SEGMENT)
    }

    async fn read(&mut self) -> SourceResult<Option<Bytes>> {
        while !self.is_complete() {
            let response = self
                .response
                .as_mut()
                .ok_or_else(|| SourceError::broken("the download is not open"))?;
            let started = Instant::now();
            let chunk = timeout(self.time_left, response.chunk()).await;
            let chunk = chunk.map_err(|_| SourceError::broken("the download stalled"))??;
            self.time_left = self.time_left.saturating_sub(started.elapsed());
            let Some(mut chunk) = chunk else {
                if self.size().is_some() || self.repeated > 0 {
                    return Err(SourceError::broken(
                        "the download is shorter than its response said",
                    ));
                }
                return Ok(None);
            };
            let skipped =
                chunk.split_to(self.repeated.min(chunk.len() as u64) as usize).len() as u64;
            if self.repeated / SEGMENT > (self.repeated - skipped) / SEGMENT {
                self.time_left = self.stall_budget;
            }
            self.repeated -= skipped;
            let end = self.offset + chunk.len() as u64;
            if self.size().is_some_and(|size| end > size) {
                return Err(SourceError::broken("the download is longer than its response said"));
            }
            let end = self.end.map_or(end, |stop| stop.min(end));
            chunk.truncate((end - self.offset) as usize);
            if end / SEGMENT > self.offset / SEGMENT {
                self.graph.clear_failures(&self.segment_call());
                self.time_left = self.stall_budget;
            }
            if !chunk.is_empty() {
                self.offset = end;
                return Ok(Some(chunk));
            }
        }
        // Reading the end of the body lets the connection be used again.
        if let Some(mut response) = self.response.take() {
            let _ = timeout(self.time_left, response.chunk()).await;
        }
        Ok(None)
    }

    async fn connect(&mut self) -> Result<(), ItemError> {
        loop {
            match self.send().await {
                Ok(response) if self.is_error_page(&response) => {
                    self.back_off(SourceError::broken("a web page came in place of the file"))
                        .await?
                }
                Ok(response) => return self.accept(response),
                Err(error) if error.status() == Some(416) && self.offset > 0 => {
                    return Err(ItemError::Changed);
                }
                // An empty file has no range, whatever size it is listed with.
                Err(error) if error.status() == Some(416) && self.request.listed_size > 0 => {
                    self.request.listed_size = 0
                }
                Err(error) => self.back_off(error).await?,
            }
        }
    }

    /// A web page where the rest of something else was due is no sign that the file has changed.
    fn is_error_page(&self, response: &Response) -> bool {
        is_html(response) && self.revision.as_ref().is_some_and(|revision| !revision.is_html)
    }

    async fn back_off(&mut self, error: SourceError) -> SourceResult<()> {
        let call = self.segment_call();
        if error.is_local() && Policy::DOWNLOAD.is_past_first_round(self.graph.failures(&call) + 1)
        {
            self.content_request().start_over();
        }
        self.graph.back_off(&call, Policy::DOWNLOAD, error).await
    }

    fn content_request(&mut self) -> ContentRequest<'_> {
        let mut range = None;
        if self.size().unwrap_or(self.request.listed_size) > SEGMENT {
            let last = self.end.map(|end| (end - 1).to_string()).unwrap_or_default();
            range = Some(format!("bytes={}-{last}", self.offset));
        }
        let timeout = self.stall_budget;
        ContentRequest { graph: &self.graph, download: &mut self.request, range, timeout }
    }

    async fn send(&mut self) -> SourceResult<Response> {
        let (response, route) = self.content_request().send().await?;
        // Rather than read much of the file a second time, see whether another route starts where
        // it is asked to.
        if response.status() == 200 && self.offset >= SEGMENT && !self.is_error_page(&response) {
            let etag = self.revision.as_ref().and_then(|revision| revision.etag.clone());
            let fits = |other: &Response| headers::text(other.headers(), "etag") == etag.as_deref();
            if let Some(rest) = self.content_request().send_elsewhere(route, fits).await? {
                return Ok(rest);
            }
        }
        Ok(response)
    }

    /// Checks that a response carries the rest of the same revision. Asking again would not fix one
    /// that does not.
    fn accept(&mut self, response: Response) -> Result<(), ItemError> {
        let header = |name| headers::text(response.headers(), name);
        let (first, size) = match response.status().as_u16() {
            200 => (0, response.content_length()),
            206 => {
                let range = header("content-range").and_then(ContentRange::parse);
                let end = |total: u64| self.end.map_or(total, |end| end.min(total));
                let range = range.filter(|range| {
                    range.first == self.offset && range.last + 1 == end(range.total)
                });
                let range = range.ok_or_else(|| {
                    SourceError::broken("the Content-Range is not the range asked for")
                })?;
                if response
                    .content_length()
                    .is_some_and(|length| length != range.last + 1 - range.first)
                {
                    return Err(ItemError::broken("the body is not as long as its Content-Range"));
                }
                (range.first, Some(range.total))
            }
            status => {
                return Err(ItemError::broken(format!("the download answered HTTP {status}")));
            }
        };
        let is_ranged =
            self.revision.as_ref().map_or(response.status() == 206, |known| known.is_ranged);
        let revision = ContentRevision {
            is_open_ended: false,
            etag: header("etag").map(str::to_owned),
            size,
            is_html: is_html(&response),
            is_ranged,
        };
        let known = self.revision.get_or_insert_with(|| revision.clone());
        // A response that is sent in chunks does not say how long it is.
        known.size = known.size.or(size);
        if *known != (ContentRevision { size: size.or(known.size), ..revision }) {
            return Err(ItemError::Changed);
        }
        let repeated = self.offset - first;
        if repeated > 0 && is_ranged && size.is_some_and(|size| size > SEGMENT) {
            return Err(ItemError::broken("the source stopped honouring Range in mid-download"));
        }
        if repeated > MAX_REPEATED {
            return Err(ItemError::broken(
                "the source ignores Range, and too much would be read again",
            ));
        }
        self.is_resumed |= self.offset > 0;
        self.repeated = repeated;
        self.time_left = self.stall_budget;
        self.response = Some(response);
        Ok(())
    }
}

/// Whether a response says that it is a web page, which may be an error page.
pub(super) fn is_html(response: &Response) -> bool {
    let kind = headers::text(response.headers(), "content-type");
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/html"))
}
