"""Words that carry grammar, not content. Negations are content, so they are not here."""

from tracegrade.metrics.words import words

_BY_LANGUAGE = {
    "English": """
        a an the this that these those and or but so if then than as of to in on at by for from
        with into about over up out is are was were be been being am do does did has have had
        will would can could may might should shall it its they them their he him his she her we
        us our you your i me my there here which who whom whose what when where while why how
        also such some any very just s t d ll re ve m""",
    "French": "le la les un une des du de et ou est sont au aux en dans que qui pour par sur l qu",
    "Spanish": "el los las una del y es que por para con se su al lo",
    "German": "der das den dem ein eine einen und ist sind zu im von für auf",
    "Persian": """
        و در به از که را با این آن است هست هستند بود شد شده می ها های ای یک برای تا هم یا بر اند""",
    "Arabic": "في من على إلى عن أن هو هي التي الذي هذا هذه",
}

STOPWORDS = frozenset(word for text in _BY_LANGUAGE.values() for word in words(text))
