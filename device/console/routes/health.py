"""Health checks, the calibration report, and backups."""

from urllib.parse import quote

from fastapi import Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from lensfr.api.results import Finding
from lensfr.device.console.errors import ApiError
from lensfr.device.console.roles import hide_unknown_card
from lensfr.device.console.routing import (
    InstallationDependency,
    PrincipalDependency,
    create_download,
    create_router,
    describe_download,
)
from lensfr.device.storage.temporary import create_temporary_home
from lensfr.errors import IncompleteBackupError

router = create_router("health")


class CalibrationVerdict(BaseModel):
    verdict: str
    advice: list[str]
    facts: dict[str, str] = Field(description="The report's measurements, by heading.")


@router.get("/status")
def get_status(
    installation: InstallationDependency, principal: PrincipalDependency
) -> list[Finding]:
    return hide_unknown_card(principal, installation.status())


@router.get("/calibration", response_class=Response, responses=describe_download("image/png"))
def get_calibration_report(installation: InstallationDependency) -> Response:
    path = installation.home.calibration_report
    if not path.exists():
        message = "There is no calibration report. `lensfr-calibrate` writes one."
        raise ApiError(404, "not_found", message)
    return FileResponse(path)


@router.get("/calibration/verdict")
def get_calibration_verdict(installation: InstallationDependency) -> CalibrationVerdict | None:
    """Return the stored verdict. This fails if the calibration that it describes is unusable."""
    from lensfr.device.imaging.calibration import Calibration

    result = installation.last_calibration()
    if result is None:
        return None
    Calibration.read_file(installation.home.calibration)
    return CalibrationVerdict(verdict=result.verdict, advice=result.advice, facts=result.facts)


@router.get("/backup", response_class=Response, responses=describe_download("application/zip"))
def download_backup(installation: InstallationDependency) -> Response:
    """Return a backup without the configuration, certificates, keys or tokens.

    If a damaged component was left out, the header `Backup-Omissions` says so, percent-encoded.
    """
    headers = {}
    with create_temporary_home(installation.home) as temporary_home:
        try:
            path = installation.backups.save(temporary_home.path, secrets=False)
        except IncompleteBackupError as error:
            path = error.path
            headers["Backup-Omissions"] = quote("\n".join(error.faults))
        # The open file stays readable after its directory has been deleted.
        response = create_download(path.open("rb"), path.name, "application/zip")
    response.headers.update(headers)
    return response
