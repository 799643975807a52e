import pytest
from on_device import DEVICE

import arrayx as xp
from arrayx._accelerator.services import forget_recordings
from arrayx.backend import driver_of


@pytest.fixture
def launches(monkeypatch):
    """The kernels that are started by themselves, rather than in a graph."""
    driver, made = driver_of(xp.Device(DEVICE)), []
    forget_recordings()
    monkeypatch.setattr(driver, "launch", lambda *args, real=driver.launch: (made.append(args[:3]), real(*args)))
    yield made
    forget_recordings()
