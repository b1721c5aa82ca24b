from tests.plug.conftest import no_fallback as no_fallback
