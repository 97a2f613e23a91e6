"""Fake credentials are put together here, so that no scanner finds one in this file."""

import pytest

from keeper_core.base.secret_masks import mask

RANDOM = "aB3dE6gH9" * 5
KEYS = [
    *(prefix + RANDOM for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "sk-or-v1-", "sk_live_", "AIza")),
    *(
        prefix + RANDOM
        for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-", "hf_", "gsk_", "xai-", "npm_")
    ),
    "AKIA" + "IOSFODNN7EXAMPLE",
    "123456789:" + "AA" + RANDOM[:33],
    "eyJ" + RANDOM + ".eyJ" + RANDOM + "." + RANDOM,
]
BEGIN, END = (f"-----{word} RSA PRIVATE " + "KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("around", ["Use {}, please", "密钥是{}。", '{{"key": "{}"}}', "KEY={}", r"a\n{} b"])
def test_a_key_is_masked_by_its_shape(key, around):
    kind = "jwt" if key.startswith("eyJ") else "api-key"
    assert mask(around.format(key)) == (around.format(f"[masked:{kind}]"), 1)


@pytest.mark.parametrize(
    ("around", "secret", "kind"),
    [
        ("postgres://app:{}@db.internal/x", "p@ss:w0rd", "url-password"),
        ("redis://:{}@localhost:6379", "hunter", "url-password"),
        ("-H 'Authorization: Bearer {}'", "onlylettersinit", "bearer-token"),
        ("Authorization: Basic {}", "dXNlcjpwdw==", "bearer-token"),
        ("send Bearer {} along", RANDOM, "bearer-token"),
        ("OPENCLAW_GATEWAY_TOKEN={}", "0f" * 24, "named-secret"),
        ("AWS_SECRET_ACCESS_KEY = {}", f"/{RANDOM}/+x", "named-secret"),
        ('{{"apiKey": "{}"}}', RANDOM, "named-secret"),
        ("https://example.com/?token={}&page=2", RANDOM, "named-secret"),
        ("PGPASSWORD={} psql", "horse&battery", "password"),
        ('{{"password": "{}"}}', "staple;horse", "password"),
        ("login --password {} -v", "hunter2!x", "named-secret"),
        ('{{"pass' + 'phrase": "{}"}}', "correct horse battery staple", "password"),
        ('{{"db_pass": "{}"}}', "tiger", "password"),
        ("DB_PASS={} ./run", "tiger", "password"),
        ("export MYSQL_PWD='{}'", "two words", "password"),
        ("mysql -h db -u root -p{} shop", "tiger", "password"),
        ("sshpass -p {} ssh host", "tiger", "password"),
        ("redis-cli -h cache -a {} ping", "tiger", "password"),
        ("curl -s -u ada:{} https://example.com", "b", "password"),
        ("the wifi password is {}, try it", "Swordfish99x", "password"),
        ("The password for the router is {}.", "swordfish", "password"),
        ("my PIN is {}", "4821", "password"),
        ("路由器的密码是{}，别告诉别人", "swordfish", "password"),
        ("my wifi password at the new flat is {}", "Lotus#4471", "password"),
        ("密码：{}", "882431", "password"),
        ("账号admin 密码{}", "Xk29fjq7Lm", "password"),
        ("密碼是{}，別告訴別人", "tiger", "password"),
        ("门锁密码 {}。", "4821", "password"),
        ("我把密码改成了“{}”", "blue-heron", "password"),
        ("支付密码已经设置为{}了", "660912", "password"),
        ("邮箱授权码：{}", "QWERTYUIOPASDFGH", "password"),
        ("PIN码是{}", "0417", "password"),
        ("数据库的password是{}", "tiger", "password"),
        ("密码是{}", "shanghai2024", "password"),
        ("密码是{}", "rsa2024!x", "password"),
        ("密码是{}", "ab'cd1234", "password"),
        ("密码是 {} 月底过期", "123456", "password"),
        ("密码是{}位于抽屉", "Xk29fjq7", "password"),
        ("密码应该是{}", "Xk29fjq7Lm", "password"),
        ("密码：**{}**", "Xk29fjq7Lm", "password"),
        ("密码是：\n{}", "Xk29fjq7Lm", "password"),
        ("| 密码 | {} |", "Xk29fjq7Lm", "password"),
        ("验证码是{} 次日失效", "882431", "password"),
        ("密钥是{}", "f3a9c1d27b", "password"),
        ("金鑰為「{}」", "f3a9c1d27b", "password"),
        ("令牌：{}", "9f8e7d6c5b4a", "password"),
        ("我的token是 {}", "9f8e7d6c5b4a", "password"),
        ("卡号{}，招商银行", "6222020200112233446", "card"),
        ("转到 {} 吧", "6222 0202 0011 2233 446", "card"),
        ("https://qyapi.weixin.qq.com/cgi-bin/" + "webhook/send?key={}", RANDOM, "webhook"),
        ("https://open.feishu.cn/open-apis/" + "bot/v2/hook/{}", RANDOM, "webhook"),
        ("Cookie: {}", "session=abcdef0123", "cookie"),
        ("pay with {}, expiry 04/29", "4242 4242 4242 4242", "card"),
        ("amex {}", "378282246310005", "card"),
        ("密码：{}", "hunter2!x", "named-secret"),
        ("https://hooks.slack.com/" + "services/{}", f"T01/B02/{RANDOM}", "webhook"),
        ("Key:\n{}\nThanks", f"{BEGIN}\n{RANDOM}\r\n{RANDOM}\nAb==\n{END}", "private-key"),
        ('"{}"', rf"{BEGIN}\n{RANDOM}\n{END}", "private-key"),
        ("{}\nand so on", f"{BEGIN}\n{RANDOM}", "private-key"),
    ],
)
def test_a_secret_is_masked_by_what_surrounds_it_and_only_once(around, secret, kind):
    masked = around.format(f"[masked:{kind}]")
    assert mask(around.format(secret)) == (masked, 1)
    assert mask(masked) == (masked, 0)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {'9f' * 20}, sha256:{'c3' * 32}, id 2e712073-51f2-4e60-ae09-5c0e936d054e",
        "/srv/task-2026-12-25-migrate-billing-tables/sk-learn-model-notes-2026.md",
        "https://example.com:8443/a@b ssh://git@example.com:22/x git@example.com:a/b.git",
        "postgres://app:${DB_PASSWORD}@db TOKEN=$GITHUB_TOKEN2 password: <yours-here1>",
        "token_file: /run/secrets/gw1 private_key=/etc/ssl/site1.pem secret: ~/keys/2026.txt",
        "max_tokens: 12800000, token = response.token, the bearer instruments",
        "token = base64.b64encode(raw), secret = hashlib.sha256(seed)",
        "The password is wrong. My password was changed yesterday; the password is in the vault.",
        "order 4242424242424241 at 1798693265645, mysql -P3306 -p shop, curl -u $USER:$PASS, BYPASS=on",
        "the pin is loose, and a cookie: chocolate; mkdir -p src; PASS=1",
        "我忘记密码了，密码是多少？密码是2026年改的。密码是8-16位，密码学里的AES256很常见。",
        "密钥是AES-256加密的，令牌是OAuth2.0的。上下文令牌：128000，用了令牌 12000000 个，token是1,200,000。",
        "密码重置页面是 https://example.com/reset1，密钥：~/.ssh/id_ed25519，密码 reset 之后再说。",
        "凭证 INV-2024-0012 已入账，令牌 gpt-4o-mini 用量，密钥是 config/v2/keys.yaml 里的，密码 2024-05-01 改过",
        "验证码是Redis存的，验证码 120s 过期。The password in config.yaml is plaintext.",
        "tokenizer_v2_large2 and secretary2026plan, 订单号 6222020200112233441",
        f"A PEM file starts with {BEGIN} and goes on.",
    ],
)
def test_ordinary_text_survives(text):
    assert mask(text) == (text, 0)


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "sk-",
        "eyJ",
        "-eyJa",
        "://a:",
        "token=",
        "Bearer ",
        "curl ",
        "mysql ",
        "password for ",
        "密码1",
        "密钥是",
        "%20M",
        r"\nN",
        f"{BEGIN}\n",
        " ",
        "1",
    ],
)
def test_a_long_run_of_near_misses_hides_no_key(unit):
    """A pattern that is quadratic in any of these takes minutes here."""
    masked, _ = mask(unit * (2**17 // len(unit)) + f"\n. {KEYS[0]}")
    assert masked.endswith(". [masked:api-key]")
