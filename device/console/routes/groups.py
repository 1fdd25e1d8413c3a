"""Groups, holidays, and the parser behind the page's schedule picker."""

from datetime import date
from typing import Annotated, Self

from fastapi import Query
from pydantic import BaseModel, Field

from lensfr.device.console.routing import InstallationDependency, create_router
from lensfr.device.console.schemas import NameRequest, RequestModel
from lensfr.device.gallery.groups import GroupChanges
from lensfr.device.gallery.parsing import parse_day, parse_hours
from lensfr.device.gallery.person import Group

router = create_router("groups")


class GroupRequest(NameRequest):
    """An absent field is left unchanged, and null clears it."""

    hours: str | None = None
    doors: list[str] | None = None

    def parse_access_rules(self) -> GroupChanges:
        changes: GroupChanges = {}
        if "hours" in self.model_fields_set:
            changes["hours"] = parse_hours(self.hours or "")
        if "doors" in self.model_fields_set:
            changes["doors"] = None if self.doors is None else tuple(self.doors)
        return changes


class GroupChangeRequest(GroupRequest):
    new_name: str | None = None


class GroupResponse(BaseModel):
    name: str
    hours: str | None
    doors: tuple[str, ...] | None

    @classmethod
    def from_group(cls, group: Group, **extra_fields: int) -> Self:
        hours = str(group.hours) if group.hours else None
        return cls(name=group.name, hours=hours, doors=group.doors, **extra_fields)


class ListedGroup(GroupResponse):
    members: int


class HolidayRequest(RequestModel):
    first: str
    last: str | None = None
    name: str = ""

    def parse_days(self) -> tuple[date, date | None]:
        return parse_day(self.first), parse_day(self.last) if self.last else None


class HolidayResponse(BaseModel):
    day: date
    name: str


class ScheduleQuery(RequestModel):
    text: str


class SchedulePeriod(BaseModel):
    days: tuple[int, ...] = Field(description="Monday is 0.")
    start: int = Field(description="Minutes after midnight.")
    end: int = Field(description="Minutes after midnight.")


@router.get("/groups")
def list_groups(installation: InstallationDependency) -> list[ListedGroup]:
    member_counts = installation.groups.members()
    return [
        ListedGroup.from_group(group, members=member_counts.get(group.name, 0))
        for group in installation.groups.all()
    ]


@router.post("/groups")
def add_group(installation: InstallationDependency, body: GroupRequest) -> GroupResponse:
    group = installation.groups.add(body.name, **body.parse_access_rules())
    return GroupResponse.from_group(group)


@router.patch("/groups")
def change_group(installation: InstallationDependency, body: GroupChangeRequest) -> GroupResponse:
    group = installation.groups.change(
        body.name, new_name=body.new_name, **body.parse_access_rules()
    )
    return GroupResponse.from_group(group)


@router.delete("/groups")
def remove_group(installation: InstallationDependency, body: NameRequest) -> GroupResponse:
    return GroupResponse.from_group(installation.groups.remove(body.name))


@router.get("/holidays")
def list_holidays(installation: InstallationDependency) -> list[HolidayResponse]:
    holidays = installation.holidays.all()
    return [HolidayResponse(day=holiday.day, name=holiday.name) for holiday in holidays]


@router.post("/holidays")
def add_holidays(
    installation: InstallationDependency, body: HolidayRequest
) -> list[HolidayResponse]:
    """Add the days from `first` to `last`, and return all holidays."""
    installation.holidays.add(*body.parse_days(), name=body.name)
    return list_holidays(installation)


@router.delete("/holidays")
def remove_holidays(
    installation: InstallationDependency, body: HolidayRequest
) -> list[HolidayResponse]:
    """Remove the days from `first` to `last`, and return the remaining holidays."""
    installation.holidays.remove(*body.parse_days())
    return list_holidays(installation)


@router.get("/hours")
def parse_schedule(query: Annotated[ScheduleQuery, Query()]) -> list[SchedulePeriod]:
    hours = parse_hours(query.text)
    periods = hours.periods if hours else ()
    return [SchedulePeriod(days=days, start=start, end=end) for days, start, end in periods]
