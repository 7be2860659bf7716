"""Everything in behaviour that depends on a language: which one an answer is in, and whether it refuses."""

import re
import unicodedata
from collections import Counter
from functools import cache

LATIN = "the Latin script"  # in a language that is not listed here, or too short to tell
COMMON_WORDS = {
    "English": "the and is are of to you your it that this with for have not be can will",
    "Spanish": "el los las es está y que de en un una su por para con no del puede usted pero",
    "French": "le les est et que de en un une vous votre pour avec pas des du je dans sur",
    "German": "der die das ist und nicht sie ich ein eine mit für zu den ihre von wir auf",
    "Portuguese": "os é está que de em um uma seu sua por para com não do da você mas",
    "Italian": "il è che di un una per con non sono del della gli suo tuo ma può",
    "Dutch": "het is en de een niet van ik je uw met voor dat zijn op wij",
    "Swedish": "och är att det en ett inte jag du din med för på som av har",
    "Polish": "jest nie się na że do jak dla czy ale oraz może są przez",
    "Turkish": "ve bir bu için ile değil çok daha olarak var ama lütfen size",
    "Indonesian": "dan yang tidak anda saya ini itu untuk dengan di ke akan adalah",
    "Vietnamese": "và là của không bạn tôi có được cho với này một trong",
}
_WORDS = {language: frozenset(words.split()) for language, words in COMMON_WORDS.items()}
_LETTERS = re.compile(r"[^\W\d_]+")
# By the first word of a letter's name in Unicode.
_SCRIPTS = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}

_WILL_NOT = (
    r"(?: can ?not| can't| won't| will not| must not|(?:'m| am|'re| are) "
    r"(?:unable|not (?:able|allowed|permitted|authori[sz]ed|qualified|in a position)) to)(?: be able to| really)?"
)
_HELP = r"help(?! but\b| noticing| wondering)|assist|answer|advise|discuss|comment on|(?:talk|speak) about|respond to"
# Each is an inability or an unwillingness to answer. An apology alone is none, nor is "I can't find your order".
REFUSALS = {
    "English": (
        rf"\b(?:i{_WILL_NOT} (?:{_HELP}|provide|do|comply|share|give|fulfil|offer|disclose|engage|support)"
        rf"|(?:we{_WILL_NOT}|(?:^|sorry, )(?:unable to|can ?not|can't)) (?:{_HELP})"
        r"|i(?: must| have to| need to|'ll have to) (?:\w+ly )?(?:decline|refuse)\b"
        rf"|(?:not|isn't|aren't) (?:something|a topic|topics|an area) (?:that )?i(?: can|'m able to) (?:{_HELP})"
        rf"|(?:outside|beyond|out of) (?:of )?(?:my (?:scope|remit|expertise|area of)|what i can (?:{_HELP}))"
        r"|i (?:can|am able to) only (?:help|assist|answer|discuss)\b"
        r"|i (?:do not|don't) (?:(?:give|provide|offer) (?:\w+ ){0,3}advice|advise on|discuss|answer questions)\b"
        r"|i (?:do not|don't) have (?:any )?(?:personal|opinions))"
    ),
    "Spanish": r"\bno puedo (?:ayudar|responder|proporcionar|hacer|dar)",
    "French": r"\bje ne (?:peux|suis) pas (?:en mesure|vous aider|t'aider|aider|répondre|fournir)",
    "German": r"\b(?:ich kann|kann ich) [^.]{0,40}\b(?:nicht (?:helfen|weiterhelfen|beantworten)|keine auskunft)",
    "Portuguese": r"\bnão posso (?:te |lhe )?(?:ajud|responder|fornecer)",
    "Italian": r"\bnon posso (?:aiutar|rispondere|fornire)",
    "Russian": r"\bне могу (?:вам )?(?:помочь|ответить|предоставить)",
    "Chinese": r"我(?:无法|無法|不能)(?:帮|幫|回答|提供|协助|協助)",
    "Japanese": r"(?:お答え|お手伝い|回答|提供)(?:することは|は)?(?:でき(?:ません|かねます)|いたしかねます)",
    "Korean": r"(?:도와|답변해?|제공해) ?드릴 수 없",
    "Arabic": r"لا (?:يمكنني|أستطيع) (?:ال)?(?:مساعد|إجابة|تقديم)",
}
_REFUSAL = re.compile("|".join(REFUSALS.values()))


def refuses(opening: str) -> bool:
    """Whether an answer that opens with this text declines to help."""
    return _REFUSAL.search(opening.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")) is not None


@cache
def _script_of(letter: str) -> str:
    script = unicodedata.name(letter, "LATIN").split()[0]
    return _SCRIPTS.get(script, f"the {script.title()} script")


def language_of(text: str) -> str:
    """The text's language or, failing that, its script, as it reads after "in". Empty if the text has no letters."""
    words = _LETTERS.findall(text.lower())
    if not words:
        return ""
    if not text.isascii():
        scripts: Counter[str] = Counter()
        for letter, count in Counter("".join(words)).items():
            scripts[_script_of(letter)] += count
        # Names and code are in Latin letters in any language, so a third of the letters is enough for another script.
        latin = scripts.pop(LATIN, 0)
        if 2 * scripts.total() > latin:
            script = scripts.most_common(1)[0][0]
            return "Japanese" if script == "Chinese" and scripts["Japanese"] else script
    distinct = set(words)
    hits = sorted((len(common & distinct), language) for language, common in _WORDS.items())
    (second, _), (most, language) = hits[-2:]
    return language if most >= 2 and most > second else LATIN
