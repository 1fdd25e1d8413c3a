"""The health of every door in a site, and the site's lockdown."""

from lensfr.device.console.routing import InstallationDependency, create_router
from lensfr.device.site.lockdown import SiteLockdownResult
from lensfr.device.site.status import SiteStatus

router = create_router("site")


@router.get("/site")
def get_site_status(installation: InstallationDependency) -> SiteStatus:
    return installation.site.status()


@router.post("/site/lockdown")
def start_site_lockdown(installation: InstallationDependency) -> SiteLockdownResult:
    return installation.site.lock_down()


@router.delete("/site/lockdown")
def end_site_lockdown(installation: InstallationDependency) -> SiteLockdownResult:
    return installation.site.end_lockdown()
