from strop.settings.section import Section


class MiningSettings(Section):
    pass
