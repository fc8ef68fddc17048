from tests.reward.test_features import server
from tests.web.conftest import browser

__all__ = ["browser", "server"]
