//! A small, believable tenant for demos and tests.

mod mail;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::later;
use crate::{Content, Drive, Options, Result, Simulator, Site, Tenant, User};

pub const ADA: &str = "ada@example.com";
pub const BOB: &str = "bob@example.com";
pub const SITE_URL: &str = "https://example.sharepoint.com/sites/engineering";

/// Monday 6 January 2025, 09:00 UTC. Sample files are dated from here, so they are the same on
/// every run.
const FIRST_DAY: Timestamp = Timestamp::constant(1_736_154_000, 0);

/// A running simulator and the parts of its one tenant.
#[derive(Clone)]
pub struct Sample {
    pub simulator: Simulator,
    pub tenant: Tenant,
    pub ada: User,
    /// His drive is empty.
    pub bob: User,
    /// At [`SITE_URL`], with `Documents` and [`Self::designs`].
    pub site: Site,
    pub designs: Drive,
    pub subsite: Site,
}

impl Sample {
    /// The sample tenant on a new simulator with default options.
    pub fn start() -> Result<Self> {
        Self::populate(Simulator::start(Options::default())?, None)
    }

    /// Adds the tenant to `simulator`. Given a directory, Ada's drive shows that instead of her
    /// sample files.
    pub fn populate(simulator: Simulator, directory: Option<&Path>) -> Result<Self> {
        let tenant = simulator.add_tenant("example");
        let ada = tenant.add_user(ADA);
        let bob = tenant.add_user(BOB);
        ada.set_display_name("Ada Okafor");
        bob.set_display_name("Bob Lindqvist");
        let site = tenant.add_site("engineering");
        let designs = site.add_library("Designs");
        let subsite = site.add_subsite("research");
        match directory {
            Some(directory) => drop(ada.drive().serve_directory(directory)?),
            None => fill_personal_drive(&ada.drive())?,
        }
        fill_site(&site.drive(), &designs, &subsite.drive())?;
        Ok(Self { simulator, tenant, ada, bob, site, designs, subsite })
    }
}

/// Saves files into a drive, a day apart.
struct DatedWriter<'a> {
    drive: &'a Drive,
    day: Timestamp,
}

impl<'a> DatedWriter<'a> {
    fn new(drive: &'a Drive) -> Self {
        Self { drive, day: FIRST_DAY }
    }

    fn save(&mut self, path: &str, content: impl Into<Content>) -> Result<()> {
        self.day = later(self.day, Duration::from_secs(24 * 3600));
        self.drive.write_at(path, content, self.day).map(drop)
    }
}

fn fill_personal_drive(drive: &Drive) -> Result<()> {
    let mut writer = DatedWriter::new(drive);
    writer.save("Welcome.txt", "Files saved here follow you to every device.\n")?;
    writer.save("Documents/Plan.md", "# Plan\n\n- Survey the footbridge\n")?;
    writer.save("Documents/Plan.md", "# Plan\n\n- Survey the footbridge\n- Order the steel\n")?;
    writer.save(
        "Documents/Plan.md",
        "# Plan\n\n- Survey the footbridge\n- Order the steel\n- Open in June\n",
    )?;
    writer.save("Documents/Résumé.docx", Content::generated(28_400, 1))?;
    writer.save("Documents/Übersicht Größen.csv", "Teil;Länge\nTräger;12,5\nGeländer;40\n")?;
    writer.save("Documents/会議メモ.txt", "次回の打ち合わせは火曜日です。\n")?;
    writer.save("Documents/Отчёт.txt", "Осмотр моста завершён.\n")?;
    writer.save("Documents/Ideas 💡.txt", "Light the handrail from below.\n")?;
    writer.save("Documents/Empty.txt", "")?;
    writer.save("Finance/Budget.xlsx", Content::generated(41_000, 2))?;
    writer.save("Finance/Budget.xlsx", Content::generated(43_500, 3))?;
    writer.save("Finance/Ada's #1 offer + 10%.txt", "Ten per cent off, if ordered by March.\n")?;
    for month in 1..=12 {
        let invoice = Content::generated(9_000 + 137 * month, 100 + month);
        writer.save(&format!("Finance/Invoices/2024-{month:02}.pdf"), invoice)?;
    }
    for shot in 1..=8 {
        let photo = Content::generated(60_000 + 4_001 * shot, 200 + shot);
        writer.save(&format!("Photos/São Paulo/IMG_{shot:04}.jpg"), photo)?;
    }
    writer.save("Photos/Favourite.jpg", drive.read("Photos/São Paulo/IMG_0003.jpg")?)?;
    writer.save("Videos/Site visit.mp4", Content::generated(4 * 1024 * 1024 + 1, 4))?;
    drive.mkdir("Archive").map(drop)
}

fn fill_site(documents: &Drive, designs: &Drive, research: &Drive) -> Result<()> {
    let mut writer = DatedWriter::new(documents);
    writer.save("Handbook.md", "# Handbook\n\nWear a helmet.\n")?;
    writer.save("Handbook.md", "# Handbook\n\nWear a helmet, and sign in at the gate.\n")?;
    writer.save("Minutes/January.txt", "Agreed: a cable-stayed deck.\n")?;
    writer.save("Minutes/February.txt", "Agreed: tenders close in April.\n")?;
    let mut writer = DatedWriter::new(designs);
    writer.save("Footbridge/Deck.dwg", Content::generated(180_000, 5))?;
    writer.save("Footbridge/Façade.png", Content::generated(72_000, 6))?;
    DatedWriter::new(research).save("Wind tunnel.csv", "speed,sway\n10,0.2\n20,0.9\n")
}
