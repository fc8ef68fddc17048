from strop.settings.section import Section


class AgentSettings(Section):
    pass
