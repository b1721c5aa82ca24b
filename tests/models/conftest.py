from tests.integrations.transformers.conftest import no_fallback as no_fallback
