"""The names that `import lensfr` offers."""

from lensfr.api.export import Export
from lensfr.api.installation import Installation
from lensfr.api.results import CalibrationResult, Enrolment, Finding, LeftOut, Model, Revision
from lensfr.calibrate.lights_report import LampReport, LightsReport
from lensfr.device.audit.entry import LogEntry
from lensfr.device.audit.event import Event
from lensfr.device.backup.plan import PersonChange, RestorePlan, SettingChange
from lensfr.device.door.state import DoorState
from lensfr.device.gallery.access import Access
from lensfr.device.gallery.holidays import Holiday
from lensfr.device.gallery.inactivity import InactivePerson
from lensfr.device.gallery.person import Group, Person, StoredFace
from lensfr.device.gallery.repository import Page
from lensfr.device.gallery.schedule import Hours
from lensfr.device.recognition.results import Verdict
from lensfr.device.roster.results import Import, ImportedPerson
from lensfr.device.site.door_reports import DoorHealth
from lensfr.device.site.lockdown import SiteLockdownResult
from lensfr.device.site.plan import JoinPlan
from lensfr.device.site.retention import LogRetention
from lensfr.device.site.status import SiteMember, SiteStatus
from lensfr.errors import LensfrError

__all__ = [
    "Access",
    "CalibrationResult",
    "DoorHealth",
    "DoorState",
    "Enrolment",
    "Event",
    "Export",
    "Finding",
    "Group",
    "Holiday",
    "Hours",
    "Import",
    "ImportedPerson",
    "InactivePerson",
    "Installation",
    "JoinPlan",
    "LampReport",
    "LeftOut",
    "LensfrError",
    "LightsReport",
    "LogEntry",
    "LogRetention",
    "Model",
    "Page",
    "Person",
    "PersonChange",
    "RestorePlan",
    "Revision",
    "SettingChange",
    "SiteLockdownResult",
    "SiteMember",
    "SiteStatus",
    "StoredFace",
    "Verdict",
]
