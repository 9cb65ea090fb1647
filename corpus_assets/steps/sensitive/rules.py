"""What personal data looks like. A rule is a regex for a shape, and a test of each match and the words around it.

The regexes keep to what both Python and Rust can read, but for their look-arounds, which hold no parentheses. Every
repeat that can be tried twice has a bound, so a search is linear. Only ASCII letters and digits make a value part of
a longer word, since Chinese sets no spaces around one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from corpus_assets.steps.sensitive import Kind

Match = re.Match[str]
_CONTEXT = 40  # characters


@dataclass(frozen=True)
class Rule:
    kind: Kind
    pattern: str  # its group `value` is what is replaced
    accepts: Callable[[Match], object] = bool


def _before(match: Match, pattern: str) -> bool:
    """Return whether a pattern is found just before a value, on its line."""
    start = match.start("value")
    return bool(re.search(pattern, match.string[max(start - _CONTEXT, 0) : start].rpartition("\n")[2].lower()))


def _after(match: Match, pattern: str) -> bool:
    end = match.end("value")
    return bool(re.match(pattern, match.string[end : end + _CONTEXT].lower()))


def _words(spaced: str, unspaced: str) -> str:
    """Return a regex for any of these words. Those of scripts with spaces must stand alone."""
    return rf"(?:(?<![a-z])(?:{'|'.join(spaced.split())})(?![a-z])|{'|'.join(unspaced.split())})"


_ESCAPED = r"(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})"  # a value may follow an escape in JSON, in code or in a URL
_START = rf"(?:(?<![0-9A-Za-z])|{_ESCAPED})"
_END = r"(?![0-9A-Za-z])"
_CURRENCY = _words("lei ron eur euros? usd dollars? dolari rmb cny yuan", "[$€£¥￥] 元 美元 欧元")


def _is_amount(match: Match) -> bool:
    return _before(match, rf"{_CURRENCY} ?$") or _after(match, rf"(?:,\d\d)? ?(?:de )?{_CURRENCY}(?!\d)")


_LETTER = "0-9A-Za-zÀ-ÖØ-öø-ɏΆ-ώЀ-ԯ"  # Latin, Greek and Cyrillic
_EMAIL = (
    rf"(?:(?<![{_LETTER}\\])|(?<=\\[nrt])|(?<=\\)(?![nrt]))"
    rf"(?P<value>(?P<name>(?:[DOdo]['’])?[{_LETTER}][{_LETTER}._%+-]{{0,63}})(?:@|%40)"
    rf"(?P<host>(?:[{_LETTER}][{_LETTER}-]{{0,62}}\.){{1,8}})(?P<top>[A-Za-z]{{2,24}}|рф))(?![A-Za-z])"
)
_URL_LOGIN = r"://[0-9A-Za-z._%+$-]{0,64}:(?![0-9]{2,5}[,;&?#])"  # and not a host with its port
_PASSWORD = r"[0-9A-Za-z._%!*+~$&,;=^#?-]"
_COMMON_DOMAINS = "com org net edu gov mil int info biz name io co cn ro uk de fr ru example test"
_FILE_ENDINGS = "png jpg jpeg gif svg webp js css json html txt pdf gz tgz service socket timer target mount slice"


def _is_email(match: Match) -> bool:
    """Refuse logo@2x.png, git@host.com, x@self.weight, pkg@1.0.0-rc.two, and the login in a URL."""
    name, host, top = (match[part].lower() for part in ("name", "host", "top"))
    is_file = top in _FILE_ENDINGS.split() and host.split(".")[-2] not in _COMMON_DOMAINS.split()
    if name == "git" or is_file or _before(match, rf"{_URL_LOGIN}(?:{_PASSWORD}+@?)?$|(?:ssh|ftp|http)s?://$"):
        return False
    is_code = re.match(r"(?:self|this|np|torch|tf|\d|v?\d+\.\d+)\.", host) or _after(match, r"[(\[_]|:[~/]")
    is_code = is_code or top in ("weight", "weights", "bias", "data", "values")
    return top in _COMMON_DOMAINS.split() or (not is_code and (len(name) > 2 or len(top) == 2))


_IPV4 = rf"{_START}(?<![0-9]\.)(?P<value>[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}){_END}(?!\.[0-9])"
_HEX = "[0-9A-Fa-f]"
_IPV6 = rf"{_START}(?P<value>[23]{_HEX}{{3}}:{_HEX}{{1,4}}(?:::?{_HEX}{{1,4}}){{0,6}}(?:::)?){_END}"
_NUMBERED = _words(
    r"v ver rev \w*version\w* versiune\w* versión releases? build firmware kernel driver update patch sections? "
    r"secțiunea chapter clause table figure ec oid",
    "版本号? 第 §",
)
_NETWORK = _words(
    r"ip ips ipv4 dns \w*addr\w* adres\w* \w*server\w* hosts? ping gateway proxy resolvers? inet ssh nslookup dig "
    "clients? visitors? src dst",
    "来自 地址 服务器 主机 网关 ://$ @$",
)
_SMALL = 32  # a version or a section seldom has larger numbers, but for its last
_TINY = 15  # and if it does, then its first number and one other are no larger than this
# The special-purpose networks. `is_global` is not asked, since its answers differ between releases of Python.
_NOT_PUBLIC = [
    *map(ip_network, ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"]),
    *map(ip_network, ["192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24"]),
    *map(ip_network, ["203.0.113.0/24", "224.0.0.0/3", "2001:db8::/32", "3fff::/20"]),
]


def _is_public(match: Match) -> bool:
    try:
        address = ip_address(match["value"])
    except ValueError:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


def _is_ipv4(match: Match) -> bool:
    """Refuse what is named as a version, is part of a file's name or is money. Small numbers need a word such as IP."""
    if not _is_public(match) or _is_amount(match) or match["value"].endswith(".0.0"):
        return False
    if _before(match, rf"{_NUMBERED}(?:[\s\"'.:：=_(>|为是]| is | to ){{0,5}}$|[=~<>]= ?$|(?<![\w./])[a-z]+/$"):
        return False
    if _before(match, r"\.so\.$") or _after(
        match, r"[-+~.](?:alpha|beta|rc|dev|tar|zip|jar|exe|whl|\d?ubuntu|deb|el\d)| ?(?:版|节)"
    ):
        return False
    numbers = [*map(int, match["value"].split("."))]
    if max(numbers[:3]) > _SMALL and max(numbers[0], min(numbers[1:3])) > _TINY:
        return True
    is_resolver = numbers[0] == numbers[1] > 1 and numbers[2] == numbers[3] > 3  # such as 8.8.8.8 and 8.8.4.4
    return is_resolver or _after(match, r":\d\d|/\d\d?\b| - - ") or _before(match, rf"{_NETWORK}.{{0,12}}$")


_DIGIT = r"(?:(?:[ .-]|\) ?|\)-| ?\(| [/-] )?[0-9])"
_COUNTRY = (  # the calling codes in use, without 1, 7, 40 and 86
    r"(?:2[07]|3[0-469]|4[13-9]|5[1-8]|6[0-6]|8[124]|9[0-58]"
    r"|21[12368]|2[2-69][0-9]|3[578][0-9]|42[013]|5[09][0-9]|6[7-9][0-9]|85[2356]|88[06]|9[679][0-9])"
)
_NUMBER_START, _NUMBER_END = rf"{_START}(?<![0-9][.-])(?<![_#])", rf"{_END}(?![.-][0-9]|_|%[^0-9]|%$)"
_INTERNATIONAL = (
    rf"{_START}(?P<value>(?:\(?\+|%2[Bb]|\(?00)(?:[17]{_DIGIT}{{10}}|4 ?0(?: ?\(0\))?{_DIGIT}{{9}}|86{_DIGIT}{{10,12}}"
    rf"|{_COUNTRY}{_DIGIT}{{7,12}})){_NUMBER_END}"
)
_NATIONAL = "|".join(
    [
        r"(?:1[ .-]?)?\([0-9]{3}\)[ -]?[0-9]{3}[ .-]?[0-9]{4}",  # American
        r"(?:1[.-])?[2-9][0-9]{2}(?:[ /-][0-9]{3}-|\.[0-9]{3}\.| [2-9][0-9]{2} )[0-9]{4}",
        r"0800[ .-][0-9]{3}[ .-][0-9]{3,4}",  # free to call
        r"02[03489] [1-9][0-9]{3} [0-9]{4}|0[17][0-9]{3} [0-9]{3} ?[0-9]{3}",  # British
        r"(?:0[237][0-9]{2}|\(0[237][0-9]{2}\))(?:[ ./-]| / )?"
        r"(?:[0-9]{3}[ .-]?[0-9]{3}|[0-9]{2}[ .-][0-9]{2}[ .-][0-9]{2})",
        r"(?:0[23]1|\(0[23]1\))[ ./-]?[0-9]{3}[ .-]?[0-9]{2}[ .-]?[0-9]{2}",  # Romanian, and Bucharest's
        r"(?:86[ -])?1[3-9][0-9][ -]?[0-9]{4}[ -]?[0-9]{4}",  # Chinese
        r"(?:0(?:10|2[0-9]|[3-9][0-9]{2})[ -]|\(0(?:10|2[0-9]|[3-9][0-9]{2})\) ?)[1-9][0-9]{2,3}[ -]?[0-9]{4}",
    ]
)
_CALL = _words(
    "tel telephone phone phones mobile? cell fax call whatsapp hotline telefon telefonul telefonic suna[tțţ]i",
    "电话 電話 手机 手機 传真 热线 致电 拨打 联系方式",
)
_REACH = _words("number contact reach ring text dial numărul", "号码 联系")
_NAMED_NUMBER = (
    rf"(?i:{_CALL})(?:[ .:：\x22'=#,(|号码是为]|(?i:us|me|at|on|is|no|nr|number|la|de|fix|este)){{0,10}}?"
    rf"(?P<value>(?:\+|\()?[0-9]{_DIGIT}{{6,12}}){_NUMBER_END}"
)
_OTHER_NUMBER = _words(
    r"isbn(?:-?1[03])? issn doi id order invoice serial sku part patent version build cui cif comanda factura seed",
    "订单号? 编号 单号 书号 序列号",
)
_DATE = r"(?:19|20)\d\d[.-](?:\d\d?[.-]\d\d?|(?:19|20)\d\d)\b|\d\d?[.-]\d\d?[.-](?:19|20)\d\d\b"


def _is_phone(match: Match) -> bool:
    """Refuse money, decimals, dates, and what is named as another kind of number."""
    is_named = _before(match, rf"{_OTHER_NUMBER}(?:[\s\"'.:：=#|为是]|number|no|nr|is){{0,6}}$|\b10\.\d{{4,}}/\S*$")
    return not (is_named or _is_amount(match) or re.match(rf"{_DATE}|\d+\.\d+$", match["value"]))


def _follows_call(match: Match) -> bool:
    """Return whether a word such as "phone" stands before a value. In code, "call" and "cell" are mere names."""
    return _before(match, rf"{_CALL}(?!(?<=c[ae]ll)(?:[(\[_]| ?=))")


def _is_round(digits: str) -> bool:
    """Return whether a number is a multiple of a large power of two or of ten, or is next to one, as limits are."""
    return any(int(digits) % unit in (0, 1, unit - 1) for unit in (2**16, 10**6))


def _is_international(match: Match) -> bool:
    """Refuse sums, signed decimals and thousands, and numbers that are only padded with zeros."""
    value = match["value"]
    if _follows_call(match):
        return True
    if re.fullmatch(r"\+\d+", value) and (_is_round(value) or value.startswith(("+10", "+11"))):  # no such area
        return False
    is_figure = re.fullmatch(r"\+(?!1\.\d{10}$)\d+\.\d+(?: .*)?|\+\d{1,3}(?:\.\d{3})+|00(?!40[237]|861)\d+", value)
    is_padded = value.startswith("00") and (
        _before(match, r"\d[ .:,-]$") or re.fullmatch(r"\d{4}(?:[ .-]\d{4})+", value)
    )
    return _is_phone(match) and not (is_figure or is_padded or re.match(rf"\+(?:{_DATE})", value))


def _is_named_number(match: Match) -> bool:
    """The words "call" and "cell" also stand before plain amounts, and before numbers in code."""
    return _is_phone(match) and not re.fullmatch(r"(?i)c[ae]ll(?:\W*\d{7,9}|(?:\(| ?= ?)?\d+)", match[0])


def _is_national(match: Match) -> bool:
    """Digits may also be a row of figures. With nothing between them, they may be an ISBN or any large number."""
    value = match["value"]
    if _follows_call(match):
        return _is_phone(match)
    if not value.isdigit():
        is_in_row = _before(match, r"\d $") or _after(match, r" \d{3}")
        return _is_phone(match) and not (is_in_row and re.fullmatch(r"[\d ]+", value)) and not _is_figures(match)
    is_isbn = len(value) == 10 and sum(int(digit) * at for at, digit in enumerate(value, 1)) % 11 == 0
    return _is_phone(match) and not (is_isbn or _is_round(value) or _is_operand(match) or _is_among_figures(match))


_NAME_END = "[a-z0-9_]"
_QUANTITY = _words("size length count total time timestamp offset", "大小")
_BEFORE_OPERAND = "|".join(
    [
        rf"(?:[=*+%^]|<<|>>|{_NAME_END} [<>]|\|\||&&|=.*\?.*:) ?$|[a-z =,(\[]-$",  # an operator
        rf"(?:{_NAME_END}\((?!s\))| [-+*/]?= )(?:(?!//)[ !$-&(-~])*$",  # in a call or formula, not its strings
        r"[a-z]/$",  # a URL's path
        rf"(?:{_NAME_END}\(|[\[{{]|[=(\[] ?\() ?$",  # the first argument or item
        rf"(?:{_NAME_END}\(|[=(] ?\(|[\[{{])(?:[ -'*-\\^-z]|\([^()]*\))*, ?$|[\]}}], ?$",  # a later one
        rf"(?:[\x22']|[a-z]_[a-z0-9]+|(?:\{{ ?|,)[a-z]+|{_QUANTITY}): ?$",  # a key
        r"(?:^\s*|[:;{] ?)(?:return|case|yield|#define \w+) $",
    ]
)
_AFTER_OPERAND = (
    r" ?(?:[*^}]|[=!<>]=|<<|>>|[+%<>] [\d(])|\)[)\]]|\);[ \t]*(?:$|[\r\n])"
    r"| ?(?:(?:bytes?|bits?|[kmg]i?b|[mnµ]s|seconds|tokens|rows)(?![a-z])|字节)"
)


def _is_operand(match: Match) -> bool:
    """Return whether digits stand where code has a number, or have a unit. Code puts a phone number in quotes."""
    if _before(match, rf"{_REACH}[\x22']?: ?$"):
        return False
    is_item = _before(match, r"^\s+(?:[a-z0-9]+: )?$") and _after(match, r"[,;][ \t]*(?:$|[\r\n/#])")
    return is_item or _before(match, _BEFORE_OPERAND) or _after(match, _AFTER_OPERAND)


def _is_among_figures(match: Match) -> bool:
    """Return whether digits stand in a row of numbers, of which some have not the length of a phone number."""
    figure = r"(?<![\w.])-?(?:\d{1,9}|\d{12,}|\d+\.\d+)(?![\w.])"
    gap = r"(?:,[ \t]*|[ \t]+)"
    if _before(match, rf"(?:{figure}, |{figure}{gap}{figure}{gap})$"):
        return True
    row = rf"(?:{gap}[\d.-]+)*[ \t,)\]]*(?:$|[\r\n])"
    has_figure = _before(match, figure) or _after(match, rf"(?:{gap}\d+)*{gap}{figure}")
    return has_figure and _before(match, r"^[\d\s.,(\[-]*$") and _after(match, row)


def _is_figures(match: Match) -> bool:
    """Three numbers with only spaces between them are a phone number after a word such as "number" or "contact"."""
    return bool(re.fullmatch(r"[2-9]\d\d \d{3} \d{4}", match["value"])) and not _before(match, _REACH)


_KEY = "[0-9A-Za-z_-]"
_BASE64 = r"(?:[0-9A-Za-z+/=]|\\/|%[23][BDFbdf])"  # also as JSON and URLs escape it
_KEYS = "|".join(
    [
        # Amazon Web Services: the ids of keys, Bedrock's keys and session tokens
        r"(?:AKIA|ASIA|ABIA|ACCA|A3T[0-9A-Z])[0-9A-Z]{16}",
        rf"(?:ABSK|bedrock-api-key-|[A-Z][A-Za-z]o(?:[GJ]b3JpZ2lu|GZXIvYXdz|DYXdz)){_BASE64}{{28,}}",
        r"LTAI[0-9A-Za-z]{12,20}|AKID[0-9A-Za-z]{32}",  # Alibaba Cloud, Tencent Cloud
        # Google: API keys and clients' secrets, then OAuth's tokens
        rf"AIza{_KEY}{{35}}|AQ\.{_KEY}{{40,}}|GOCSPX-{_KEY}{{28}}",
        rf"ya29\.(?:[0-9a-z]\.)?{_KEY}{{20,}}(?:\.{_KEY}{{20,}})*|1(?://|\\/\\/)0{_KEY}{{40,}}",
        # GitHub. An app's token may be its id and a JSON web token.
        rf"gh[opsru]_[0-9A-Za-z]{{36,255}}|github_pat_{_KEY}{{60,255}}|ghs_[0-9]{{1,20}}_{_KEY}{{10,}}(?:\.{_KEY}+){{0,2}}",
        # GitLab. A token may end in a version and a checksum.
        rf"(?:gl(?:pat|oas|dt|rtr?|cbt|ptt|ft|imt|agent|wt|soat|ffct)-|GR1348941){_KEY}{{20,}}"
        r"(?:(?:\.[0-9a-z]{2})?\.[0-9a-z]{9})?",
        r"(?:hf|api_org)_[0-9A-Za-z]{34,40}",  # Hugging Face
        rf"npm_[0-9A-Za-z]{{36}}|pypi-AgE{_KEY}{{50,}}",  # npm, PyPI
        rf"sk-(?:ant|proj|svcacct|admin|None)-{_KEY}{{20,}}|sk-[0-9A-Za-z]{{32,255}}",  # Anthropic, OpenAI
        rf"[rs]k_(?:live|test|prod)_[0-9A-Za-z]{{16,255}}|whsec_{_BASE64}{{32,}}",  # Stripe
        rf"SG\.{_KEY}{{22}}\.{_KEY}{{43}}",  # SendGrid
        # Slack: tokens, then hooks
        rf"(?:xoxe\.)?(?:xox[abceoprs]|xapp)-[0-9]{_KEY}{{9,}}|xox[ar]-[0-9A-Za-z]{{8,}}|xoxd-{_BASE64}{{40,}}",
        rf"hooks\.slack\.com\\?/(?:services|workflows|triggers){_BASE64}{{30,}}",
        rf"[0-9]{{5,16}}(?::|%3A)A{_KEY}{{34}}",  # Telegram
        rf"ZXlK(?:aGJHY2lP|MGVYQWlP|cmFXUWlP){_BASE64}{{40,}}",  # a JSON web token in Base64, as Kubernetes stores it
    ]
)
_VENDOR_KEY = rf"(?:{_START}|(?<=bot))(?P<value>{_KEYS}){_END}"  # Telegram's URLs have "bot" before the key
_WEB_TOKEN = rf"(?:(?<!{_KEY})|{_ESCAPED})(?P<value>ey[AJ]{_KEY}{{10,}}={{0,2}}\.ey[AJ]{_KEY}{{10,}}={{0,2}}\.{_KEY}*)"
_KEY_CHARACTER = r"[0-9A-Za-z+/=\\]"  # JSON may write "/" and "=" as escapes
_BREAK = r"(?:[ \t\r\n>\x22',↵]|\\[nr])"  # between the lines of a key, also in JSON, in code and in the report
_KEY_BEGIN, _KEY_END = (rf"-----{edge} [0-9A-Z ]{{0,30}}PRIVATE KEY(?: BLOCK)?-----" for edge in ("BEGIN", "END"))
_PRIVATE_KEY = (
    rf"(?P<value>{_KEY_BEGIN}"
    rf"(?:{_BREAK}{{1,40}}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\↵]{{1,80}}){{0,4}}"
    rf"(?:{_BREAK}{{0,40}}{_KEY_CHARACTER}{{16,}})+"
    rf"(?:(?:{_BREAK}{{1,40}}{_KEY_CHARACTER}{{1,15}}){{0,2}}{_BREAK}{{0,40}}-----END [0-9A-Z ]{{1,50}}-----)?)"
)
_AROUND_LINE = r"(?:-{0,4}[\t\r\n -,.-~↵])"  # quotes, a comment's mark or code, but not the dashes of PEM
_KEY_LINE = rf"{_KEY_CHARACTER}{{40,}}"
_QUOTED_KEY = (  # either end may be missing, since a long text may be cut into passages inside a key
    rf"(?P<value>(?P<begin>{_KEY_BEGIN}{_AROUND_LINE}{{1,100}}?-?)?(?P<line>{_KEY_LINE})"
    rf"(?:{_AROUND_LINE}{{1,100}}?-?{_KEY_LINE})*(?P<end>{_AROUND_LINE}{{0,200}}?-?{_KEY_END})?)"
)
# These have no prefix of their own, so a name must stand before them.
_NAMED_KEYS = {
    r"secret.?(?:access.?)?key|access.?key.?secret|alibaba[a-z_]{0,20}": r"(?:[0-9A-Za-z+/]|\\/){30,40}",
    r"(?:session|security).?token": rf"{_BASE64}{{100,}}",
    r"_gitlab_session": r"[0-9a-z]{32}",
}
_AFTER_NAME = r"(?:[ \x22':=>]|\\\x22){1,6}"
_URL_PASSWORD = rf"{_URL_LOGIN}(?P<value>{_PASSWORD}{{1,128}}(?:@[0-9A-Za-z!$*_#-]{{1,64}})?)@"


def _is_vendor_key(match: Match) -> bool:
    """Twenty bases of DNA may begin with ACCA, as a key of AWS does."""
    return not re.fullmatch("[ACGTUN]+", match["value"])


def _is_named_key(match: Match) -> bool:
    """Refuse a long name in code, and the start of a longer value."""
    return bool(re.search("[0-9+/]", match["value"])) and not _after(match, r"[+/_(]|\\/")


def _is_password(match: Match) -> bool:
    """Refuse placeholders, which are short or have no digit, and variables."""
    value = match["value"]
    return len(value) >= 8 and bool(re.search("[0-9]", value)) and not re.fullmatch(r"\$[A-Z_][0-9A-Z_]*", value)


def _is_private_key(match: Match) -> bool:
    """With no last line, it must look like base64. Code that parses keys may have a hash or a long name there."""
    return bool(match["end"] or (match["begin"] and re.match(r"(?=.*[0-9])(?=.*[A-Z])(?=.*[a-z])", match["line"])))


# Every match of a rule holds one of these, also before its characters are folded. Most texts hold none.
SIGNS = (
    r"[@＠０-９Ａ-Ｚａ-ｚ．＋－＿]|%40|[0-9](?:[^A-Za-z0-9]{0,3}[0-9]){6}|[0-9]\.[0-9]+\.[0-9]|[23][0-9A-Fa-f]{3}:"
    rf"|{_KEY}[\u2010-\u2013\u2212]|{_KEYS}|\.ey[AJ]|PRIVATE\sKEY|(?i:{'|'.join(_NAMED_KEYS)})"
)
RULES = [
    Rule("email", _EMAIL, _is_email),
    Rule("ip", _IPV4, _is_ipv4),
    Rule("ip", _IPV6, lambda match: _is_public(match) and not re.fullmatch(r"[0-9]+:[0-9]+::", match["value"])),
    Rule("phone", _INTERNATIONAL, _is_international),
    Rule("phone", rf"{_NUMBER_START}(?P<value>{_NATIONAL}){_NUMBER_END}", _is_national),
    Rule("phone", _NAMED_NUMBER, _is_named_number),
    Rule("secret", _VENDOR_KEY, _is_vendor_key),
    Rule("secret", _WEB_TOKEN),
    Rule("secret", _PRIVATE_KEY, lambda match: re.search("[0-9A-Za-z+/]{16}", match["value"])),  # not \nXXXX\nXXXX
    Rule("secret", _QUOTED_KEY, _is_private_key),
    *(
        Rule("secret", rf"(?i:{name}){_AFTER_NAME}(?P<value>{shape}){_END}", _is_named_key)
        for name, shape in _NAMED_KEYS.items()
    ),
    Rule("secret", _URL_PASSWORD, _is_password),
]
