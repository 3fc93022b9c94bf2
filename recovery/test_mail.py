"""Opens what `svc mail save` and recover.py write, with parsers that share no code with svc."""

from __future__ import annotations

import email
import email.policy
import mailbox
import zipfile
from datetime import date, datetime, timezone
from pathlib import Path

import icalendar
import recurring_ical_events
import vobject
from test_recover import Served, contents

ADA = "ada@example.com"


class SavedMail(Served):
    def setUp(self) -> None:
        super().setUp()
        self.serve()
        self.svc("mail", "backup", "-o", ADA)

    def save(self, *flags: str) -> Path:
        archive = self.temp / f"mail{len(flags)}.zip"
        self.svc("mail", "save", "-o", ADA, "-s", "latest", "--output", str(archive), *flags)
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(archive.with_suffix(""))
        return archive.with_suffix("")

    def test_eml_and_mbox_hold_the_same_messages(self) -> None:
        files = sorted(self.save().rglob("*.eml"))
        messages = [email.message_from_bytes(file.read_bytes(), policy=email.policy.default) for file in files]
        self.assertEqual([defect for message in messages for part in message.walk() for defect in part.defects], [])
        (survey,) = (message for message in messages if message["Subject"] == "測量の結果")
        self.assertEqual([part.get_filename() for part in survey.iter_attachments()], ["測量.csv"])

        in_mbox = []
        for file in self.save("--format", "mbox").rglob("*.mbox"):
            box = mailbox.mbox(file)
            in_mbox += [box.get_bytes(key) for key in box.iterkeys()]
            box.close()
        self.assertEqual(len(in_mbox), 16)
        self.assertEqual(sorted(in_mbox), sorted(file.read_bytes() for file in files))

    def test_a_series_keeps_its_hour_and_its_exceptions(self) -> None:
        calendars = {
            file.stem[18:]: icalendar.Calendar.from_ical(file.read_bytes()) for file in self.save().rglob("*.ics")
        }
        series = calendars["Site meeting"]
        self.assertEqual((len(calendars), len(series.walk("VTIMEZONE"))), (3, 1))
        occurrences = recurring_ical_events.of(series).between(2025, 2026)
        starts = sorted(event.start.astimezone(timezone.utc) for event in occurrences)
        self.assertEqual(len(starts), 11)
        # The third was moved, and daylight saving begins before the fifth.
        days_and_hours = [(3, 8), (10, 8), (18, 13), (24, 8), (31, 7)]
        self.assertEqual(starts[:5], [datetime(2025, 3, d, h, tzinfo=timezone.utc) for d, h in days_and_hours])
        self.assertNotIn(date(2025, 4, 21), [start.date() for start in starts])
        (opening,) = calendars["Opening of the footbridge"].walk("VEVENT")
        self.assertEqual((opening.start, opening.end), (date(2025, 6, 14), date(2025, 6, 15)))

    def test_contacts_keep_their_fields_and_photos(self) -> None:
        cards = [vobject.readOne(file.read_text(encoding="utf-8")) for file in self.save().rglob("*.vcf")]
        by_name = {card.fn.value: card for card in cards}
        self.assertEqual(len(by_name["Bob Lindqvist"].photo.value), 6000)
        ines = by_name["Inês Carvalho"]
        self.assertEqual(
            (ines.email.value, ines.org.value[0], ines.tel.value),
            ("ines@steel.example", "Steelworks", "+1 202 555 0143"),
        )

    def test_the_reader_writes_the_same_messages_as_svc(self) -> None:
        self.svc("drive", "backup", "-o", ADA)
        self.tool(ADA, "latest", self.out, "--mail")
        self.assert_holds(self.out / "Mail", contents(self.save() / "Mail"))
        self.assertEqual(len(list(self.out.rglob("*.json"))), 6)
        self.assertIn("--mail reads that", self.tool(ADA))
