from . import evolution as evolution
from .evolution import Evolution as Evolution
from .evolution import evolve as evolve
from .examples.dataset import GATE_NEEDS as GATE_NEEDS
from .guidance import patch as patch
from .guidance.current import current_guidance as current_guidance
from .guidance.current import guidance_name as guidance_name
from .weekly import failing_texts as failing_texts
