//! The properties that v1.0 gives each class of item.

use serde_json::{Value, json};

use crate::model::mailbox::Class;

/// Properties of one class, each list separated by spaces.
pub struct Schema {
    /// A client may set these.
    pub writable: &'static str,
    /// A client may send these, to no effect.
    pub ignored: &'static str,
    /// Exchange fills these in, and refuses them in a write.
    pub computed: &'static str,
    /// These come only when they are selected.
    pub on_request: &'static str,
}

const MESSAGE: Schema = Schema {
    writable: "subject body from sender toRecipients ccRecipients bccRecipients replyTo importance \
        isRead flag categories inferenceClassification internetMessageId internetMessageHeaders \
        isReadReceiptRequested isDeliveryReceiptRequested",
    ignored: "isDraft receivedDateTime sentDateTime createdDateTime lastModifiedDateTime",
    computed: "id changeKey parentFolderId conversationId conversationIndex hasAttachments \
        bodyPreview uniqueBody webLink",
    on_request: "internetMessageHeaders uniqueBody",
};

const EVENT: Schema = Schema {
    writable: "subject body start end isAllDay recurrence location locations attendees categories \
        importance sensitivity showAs isReminderOn reminderMinutesBeforeStart responseRequested \
        allowNewTimeProposals hideAttendees isOnlineMeeting onlineMeetingProvider transactionId",
    ignored: "organizer originalStartTimeZone originalEndTimeZone",
    computed: "id changeKey createdDateTime lastModifiedDateTime iCalUId uid type seriesMasterId \
        occurrenceId originalStart isCancelled isOrganizer isDraft hasAttachments bodyPreview \
        responseStatus onlineMeeting onlineMeetingUrl webLink cancelledOccurrences",
    on_request: "cancelledOccurrences",
};

const CONTACT: Schema = Schema {
    writable: "displayName givenName middleName surname nickName title initials generation fileAs \
        yomiGivenName yomiSurname yomiCompanyName emailAddresses imAddresses businessPhones \
        homePhones mobilePhone homeAddress businessAddress otherAddress jobTitle companyName \
        department officeLocation profession businessHomePage assistantName manager spouseName \
        children birthday personalNotes categories primaryEmailAddress secondaryEmailAddress \
        tertiaryEmailAddress",
    ignored: "",
    computed: "id changeKey createdDateTime lastModifiedDateTime parentFolderId",
    on_request: "primaryEmailAddress secondaryEmailAddress tertiaryEmailAddress",
};

impl Schema {
    /// The schema of a class.
    pub fn of(class: Class) -> &'static Self {
        [&MESSAGE, &EVENT, &CONTACT][class as usize]
    }

    /// Every property.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.writable, self.ignored, self.computed].into_iter().flat_map(str::split_whitespace)
    }
}

/// Whether a list that is separated by spaces has a name.
pub fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// The value of a property that was never set. A write must be of the same type.
pub fn default_value(name: &str) -> Value {
    match name {
        "toRecipients"
        | "ccRecipients"
        | "bccRecipients"
        | "replyTo"
        | "categories"
        | "attendees"
        | "locations"
        | "emailAddresses"
        | "imAddresses"
        | "businessPhones"
        | "homePhones"
        | "children"
        | "internetMessageHeaders" => json!([]),
        "isReminderOn" | "responseRequested" | "allowNewTimeProposals" => true.into(),
        "isRead"
        | "isDraft"
        | "isReadReceiptRequested"
        | "isDeliveryReceiptRequested"
        | "isAllDay"
        | "isCancelled"
        | "isOnlineMeeting"
        | "hideAttendees" => false.into(),
        "homeAddress" | "businessAddress" | "otherAddress" => json!({}),
        "body" => json!({ "contentType": "text", "content": "" }),
        "flag" => json!({ "flagStatus": "notFlagged" }),
        "location" => json!({ "displayName": "", "locationType": "default" }),
        "responseStatus" => json!({ "response": "organizer", "time": "0001-01-01T00:00:00Z" }),
        "importance" | "sensitivity" => "normal".into(),
        "inferenceClassification" => "focused".into(),
        "onlineMeetingProvider" => "unknown".into(),
        "showAs" => "busy".into(),
        "subject" | "displayName" | "fileAs" | "personalNotes" => "".into(),
        "reminderMinutesBeforeStart" => 15.into(),
        _ => Value::Null,
    }
}
