//! One revision's way from the source into a blob: download, check against the listing, encrypt,
//! store.

use serde::{Deserialize, Serialize};
use tokio::sync::SemaphorePermit;

use super::pipeline::UploadPipeline;
use crate::crypto::{Checksum, Unsealed};
use crate::error::Error;
use crate::format::{BlobId, Form, Patch, Tags};
use crate::jobs::Step;
use crate::repository::{Promotion, PutOutcome, Repository, STREAMING_THRESHOLD, Staging};
use crate::source::{
    ContentNotes, ContentRevision, ContentStream, DownloadRequest, ItemError, QuickXor, Source,
};
use crate::util::run_blocking;

/// The transfer of one revision. It is its own checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct ContentTransfer {
    request: DownloadRequest,
    /// What the content should be. `None` if it is listed without its exact size.
    listed: Option<Tags>,
    /// Whether the file's name allows for it to be a web page.
    may_be_html: bool,
    /// The blobs that it may be stored as a patch against.
    pub bases: Vec<BlobId>,
    staged: Option<StagedContent>,
    /// The checksum and size of an earlier download that was whole, and yet not what is listed.
    mismatch: Option<(Checksum, u64)>,
    /// Whether the download at hand comes from more than one response.
    has_several_responses: bool,
}

/// A large revision, which goes through staging.
#[derive(Clone, Serialize, Deserialize)]
struct StagedContent {
    staging: Staging,
    revision: ContentRevision,
    quick_xor: QuickXor,
    /// Known once the first part has been read.
    form: Option<Form>,
    /// Whether it has had to wait for the source. Each further connection could then wait too,
    /// where one response would stream on.
    has_waited: bool,
    /// Known once all of it has been read.
    check: Option<ListingCheck>,
    #[serde(default)]
    notes: ContentNotes,
}

/// What cannot be checkpointed: the open response, and the memory that goes with it.
#[derive(Default)]
pub struct TransferConnection<'a> {
    /// A response that has yet to show how large it is, or has shown that it is small.
    stream: Option<Box<dyn ContentStream>>,
    /// Takes the response over once that has shown that it is large.
    pipeline: Option<UploadPipeline<'a>>,
    memory: Option<SemaphorePermit<'a>>,
}

/// A revision that is in the store.
pub struct StoredBlob {
    pub checksum: Checksum,
    pub size: u64,
    pub quick_xor_hash: String,
    pub form: Option<Form>,
    pub outcome: PutOutcome,
    pub patch: Option<Patch>,
    /// Whether it is not what the listing describes.
    pub is_misreported: bool,
    pub notes: ContentNotes,
}

/// How a whole download compares with its listing.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ListingCheck {
    AsListed,
    Misreported,
    /// It is to be downloaded once more.
    Doubtful,
}

impl ContentTransfer {
    /// Prepares a transfer whose content should be as `listed`, of the file called `name`.
    pub fn new(request: DownloadRequest, listed: Option<Tags>, name: &str) -> Self {
        let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        Self {
            request,
            listed,
            may_be_html: matches!(extension.as_str(), "htm" | "html" | "aspx" | "mht" | "mhtml"),
            bases: Vec::new(),
            staged: None,
            mismatch: None,
            has_several_responses: false,
        }
    }

    /// Returns how many bytes are in staging.
    pub fn bytes_done(&self) -> u64 {
        self.staged.as_ref().map_or(0, |staged| staged.staging.size())
    }

    /// Goes on until the blob is stored, and returns it. Returns `None` if a checkpoint is due
    /// first.
    pub async fn advance<'a>(
        &mut self,
        step: &'a Step<'a>,
        source: &dyn Source,
        connection: &mut TransferConnection<'a>,
    ) -> Result<Option<StoredBlob>, ItemError> {
        let outcome = match &self.staged {
            None => self.start(step, source, connection).await,
            Some(staged) if staged.staging.is_filling() => {
                self.fill(step, source, connection).await.map(|()| None)
            }
            Some(_) => {
                *connection = TransferConnection::default();
                self.promote(step, source).await
            }
        };
        let piped = connection.pipeline.as_ref().map(|pipeline| &pipeline.stream);
        if let Some(stream) = connection.stream.as_ref().or(piped) {
            self.request.url = stream.url();
            self.has_several_responses |= stream.has_several_responses();
        }
        outcome
    }

    /// Removes whatever has been staged.
    pub async fn discard(&mut self, repository: &Repository) -> Result<(), Error> {
        if let Some(staged) = &self.staged {
            staged.staging.discard(repository).await?;
        }
        self.staged = None;
        Ok(())
    }

    /// The size that the response gives decides the way, since the listing may be wrong.
    async fn start<'a>(
        &mut self,
        step: &'a Step<'a>,
        source: &dyn Source,
        connection: &mut TransferConnection<'a>,
    ) -> Result<Option<StoredBlob>, ItemError> {
        *connection = TransferConnection::default();
        self.has_several_responses = false;
        let listed_size = self.request.listed_size;
        let memory = if let Some(base) = self.bases.iter().map(|base| base.size).max() {
            // The patch is applied before it is stored.
            base + 2 * listed_size
        } else if listed_size < STREAMING_THRESHOLD {
            listed_size
        } else {
            Staging::memory_for(listed_size)
        };
        connection.memory = Some(step.reserve_memory(memory).await?);
        let stream = source.download(self.request.clone(), None, step.limits.stall_budget);
        let stream = connection.stream.insert(stream);
        let revision = stream.open().await?;
        let size = revision.size.unwrap_or(listed_size);
        if size < step.limits.large_from && !revision.is_open_ended {
            return self.store_small(step, source, &mut **stream, &revision).await;
        }

        // Finding out after the last byte that the listing is out of date would waste them all.
        let is_listed_size = self.listed.as_ref().is_none_or(|listed| size == listed.size);
        self.require_unchanged(source, &revision, is_listed_size).await?;
        // The id of a message says something of its mailbox, and a key is in clear.
        let label = match step.repository.has_indexes() {
            true => self.request.item.clone(),
            false => Checksum::of(self.request.item.as_bytes()).short(),
        };
        let staging = Staging::start(&step.repository, step.job.id(), &label, size).await?;
        self.staged = Some(StagedContent {
            staging,
            revision,
            quick_xor: QuickXor::default(),
            form: None,
            has_waited: false,
            check: None,
            notes: ContentNotes::default(),
        });
        connection.pipeline =
            connection.stream.take().map(|it| UploadPipeline::new(step, it, true));
        Ok(None)
    }

    /// Reads a revision into memory, and stores it in one request unless it is doubtful.
    async fn store_small(
        &mut self,
        step: &Step<'_>,
        source: &dyn Source,
        stream: &mut dyn ContentStream,
        revision: &ContentRevision,
    ) -> Result<Option<StoredBlob>, ItemError> {
        let expected_size = revision.size.unwrap_or(self.request.listed_size) as usize;
        let mut content = Unsealed::with_capacity(expected_size);
        while let Some(chunk) = stream.next().await? {
            content.extend(&chunk);
            if content.plaintext().len() as u64 >= STREAMING_THRESHOLD {
                let why = "the download is far longer than listed, and does not say how long";
                return Err(ItemError::broken(why));
            }
        }
        self.has_several_responses = stream.has_several_responses();
        let notes = stream.notes();
        let has_form = self.request.version.is_none() && notes.mail.is_none();
        let (content, checksum, quick_xor, form) = run_blocking(expected_size, move || {
            let mut quick_xor = QuickXor::default();
            quick_xor.update(content.plaintext());
            let checksum = Checksum::of(content.plaintext());
            let form = if has_form { Some(Form::of(content.plaintext())) } else { None };
            (content, checksum, quick_xor, form)
        })
        .await?;
        let size = content.plaintext().len() as u64;
        let check = self.check(source, checksum, size, &quick_xor, revision).await?;
        if check == ListingCheck::Doubtful {
            return Ok(None);
        }
        let (outcome, patch) = step.repository.put_version(&checksum, content, &self.bases).await?;
        Ok(Some(StoredBlob {
            checksum,
            size,
            quick_xor_hash: quick_xor.to_base64(),
            form,
            outcome,
            patch,
            is_misreported: check == ListingCheck::Misreported,
            notes,
        }))
    }

    /// Adds parts to staging, reopening the download if this invocation has none.
    async fn fill<'a>(
        &mut self,
        step: &'a Step<'a>,
        source: &dyn Source,
        connection: &mut TransferConnection<'a>,
    ) -> Result<(), ItemError> {
        let Some(staged) = &mut self.staged else { return Ok(()) };
        let pipeline = match &mut connection.pipeline {
            Some(pipeline) => pipeline,
            vacant => {
                let part_size = staged.staging.part_size() as u64;
                connection.memory = Some(step.reserve_memory(part_size).await?);
                let resume = Some((staged.revision.clone(), staged.staging.size()));
                let mut stream =
                    source.download(self.request.clone(), resume, step.limits.stall_budget);
                let opened = stream.open().await;
                staged.has_waited |= opened.as_ref().is_err_and(ItemError::is_wait);
                let pipeline = vacant.insert(UploadPipeline::new(step, stream, !staged.has_waited));
                opened?;
                pipeline
            }
        };
        let outcome = pipeline.run(&mut staged.staging, &mut staged.quick_xor).await;
        staged.notes = pipeline.stream.notes();
        staged.form = staged.form.or(pipeline.form).filter(|_| staged.notes.mail.is_none());
        staged.has_waited |= outcome.as_ref().is_err_and(ItemError::is_wait);
        outcome
    }

    /// Checks what is in staging, and then copies it to its blob.
    async fn promote(
        &mut self,
        step: &Step<'_>,
        source: &dyn Source,
    ) -> Result<Option<StoredBlob>, ItemError> {
        let Some(mut staged) = self.staged.clone() else { return Ok(None) };
        let checksum = staged.staging.checksum();
        let size = staged.staging.size();
        let check = match staged.check {
            Some(check) => check,
            None => self.check(source, checksum, size, &staged.quick_xor, &staged.revision).await?,
        };
        staged.check = Some(check);
        let staged = self.staged.insert(staged);
        if check == ListingCheck::Doubtful {
            self.discard(&step.repository).await?;
            return Ok(None);
        }
        match staged.staging.promote(&step.repository, step.limits.max_single_copy).await? {
            Promotion::Underway => Ok(None),
            Promotion::Lost => Err(ItemError::Changed),
            Promotion::Done(outcome) => Ok(self.staged.take().map(|staged| StoredBlob {
                checksum,
                size,
                quick_xor_hash: staged.quick_xor.to_base64(),
                form: staged.form,
                outcome,
                patch: None,
                is_misreported: check == ListingCheck::Misreported,
                notes: staged.notes,
            })),
        }
    }

    /// Decides whether a whole download is the listed revision. SharePoint misreports some files
    /// for good, so one that does not fit is believed if the item has not changed and a second
    /// download says the same.
    async fn check(
        &mut self,
        source: &dyn Source,
        checksum: Checksum,
        size: u64,
        quick_xor: &QuickXor,
        revision: &ContentRevision,
    ) -> Result<ListingCheck, ItemError> {
        // A file comes with a tag, and an error page does not.
        let is_error_page = revision.is_html && !(self.may_be_html && revision.etag.is_some());
        let fits = self.listed.as_ref().map_or(!is_error_page, |listed| {
            size == listed.size
                && listed.quick_xor_hash.as_ref().is_none_or(|hash| *hash == quick_xor.to_base64())
        });
        self.require_unchanged(source, revision, fits).await?;
        if fits {
            return Ok(ListingCheck::AsListed);
        }
        // Rights management encrypts anew for each download. Then only the length repeats, and the
        // pieces of two responses make nonsense.
        let may_vary = !self.has_several_responses && size != self.request.listed_size;
        let repeats =
            |(earlier, earlier_size)| earlier == checksum || (may_vary && earlier_size == size);
        let why = match self.mismatch.replace((checksum, size)) {
            None => return Ok(ListingCheck::Doubtful),
            Some(_) if is_error_page => "a web page came in place of the file",
            Some(earlier) if repeats(earlier) => return Ok(ListingCheck::Misreported),
            Some(_) => "two downloads differ from each other and from the listing",
        };
        Err(ItemError::broken(why))
    }

    /// Fails with [`ItemError::Changed`] if the file has been saved since it was listed. It reads
    /// the item again unless the response `fits` the listing and shows by itself that it is the
    /// listed revision.
    async fn require_unchanged(
        &self,
        source: &dyn Source,
        revision: &ContentRevision,
        fits: bool,
    ) -> Result<(), ItemError> {
        let Some(listed) = &self.listed else { return Ok(()) };
        // An older version cannot change.
        if self.request.version.is_some() || (fits && source.is_listed_revision(revision, listed)) {
            return Ok(());
        }
        let now = source.item(&self.request.drive, &self.request.item).await?.tags;
        // Equal content is not enough: a file that was changed and changed back is another version.
        let has_ctags = listed.ctag.is_some() && now.ctag.is_some();
        let is_unchanged = listed.is_same_content(&now) && (has_ctags || listed.etag == now.etag);
        if is_unchanged { Ok(()) } else { Err(ItemError::Changed) }
    }
}
