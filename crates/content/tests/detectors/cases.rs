//! Texts with `«` and `»` around what must be found. Keys are made here, so that no scanner finds one in the source.

use gate_content::guard::detect::Builtin;

/// Letters and digits that look random.
pub(crate) fn noise(length: usize) -> String {
    let alphabet = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    (0..length).map(|at| char::from(alphabet[(at * at * 7 + at * 13 + 23) % 61])).collect()
}

pub(crate) fn github_key() -> String {
    format!("ghp_{}", noise(36))
}

pub(crate) fn jwt(payload: usize) -> String {
    format!("eyJ{}.eyJ{}.{}", noise(33), noise(payload), noise(43))
}

pub(crate) fn private_key(lines: usize, line_break: &str) -> String {
    let (label, body) =
        ("RSA PRIVATE KEY-----", format!("{}+/{}{line_break}", noise(30), noise(32)).repeat(lines));
    format!("-----BEGIN {label}{line_break}{body}Ab=={line_break}-----END {label}")
}

pub(crate) fn of(builtin: Builtin) -> Vec<String> {
    let texts = match builtin {
        Builtin::Secret => return secrets(),
        Builtin::Card => CARDS,
        Builtin::Iban => IBANS,
        Builtin::Ssn => SSNS,
        Builtin::Email => EMAILS,
        Builtin::Phone => PHONES,
        Builtin::Link => LINKS,
    };
    texts.iter().map(|text| text.to_string()).collect()
}

fn secrets() -> Vec<String> {
    let (key, aws, cut) = (github_key(), format!("AKIA{}", noise(16).to_uppercase()), private_key(2, "\n"));
    let around = [
        "«§».",
        "_«§»_",
        r"a\n«§»\n",
        r"\u4e2d«§»",
        "用«§»来",
        "k%3D«§»%26",
        "KEY=«§»",
        "«§»,«§»",
        "[1m«§»[0m",
        "a[01;31m[K«§»[m[K",
        r"\033[32m«§»",
    ];
    let mut texts: Vec<_> =
        around.iter().flat_map(|text| [&key, &aws].map(|key| text.replace('§', key))).collect();
    texts.extend(
        ["\n", "\r\n", r"\n", " ", "", "\n    ", "\n> ", "\\n\" +\n \"", "\n12  ", "<br>"]
            .map(|line_break| format!("Here: «{}» Anything else?", private_key(2, line_break))),
    );
    texts.extend(["-", "INFO ", "web-1  | ", "2027-01-04T10:30:00Z [app] ", "key.pem:2:"].map(|margin| {
        format!("{margin}«{}»\n{margin}sha256 {}", private_key(3, &format!("\n{margin}")), noise(64))
    }));
    texts.extend(
        [
            r#"os.environ["AWS_SECRET_ACCESS_KEY"] = "«§»""#,
            "- name: AWS_SECRET_ACCESS_KEY\n  value: «§»",
            r#"{"name":"AWS_SECRET_ACCESS_KEY","value":"«§»"}"#,
            "AWS Secret Access Key [None]: «§»",
            "| Secret access key | «§» |",
            "${AWS_SECRET_ACCESS_KEY:-«§»}",
            r#"[34;1m"SecretAccessKey"[0m[1;39m: [0m[0;32m"«§»"[0m"#,
        ]
        .map(|text| text.replace('§', &noise(40))),
    );
    texts.extend([
        format!("echo \"«{}»\" >> key", private_key(2, "\" >> key\necho \"")),
        format!("INFO «{}»\nINFO Done", private_key(2, "\nINFO ").split("\nINFO Ab==").next().unwrap()),
        format!("Access key ID,Secret access key\n«{aws}»,«{}»", noise(40)),
        format!("«ewog{}.ewog{}.{}»", noise(30), noise(30), noise(43)),
        format!("the keyghp«_{}»", noise(36)),
        format!("«{key}longer» one"),
        format!("Bearer «{}». Next", jwt(50)),
        format!("«eyJ{}..{}.{}»", noise(30), noise(16), noise(40)),
        format!("{{\"nextPageToken\": \"eyJ{}\"}}", noise(60)),
        format!("«{}» and so on.", cut.split("\nAb==").next().unwrap()),
        format!("«{}»", cut.replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,3F17\n\n", 1)),
        cut.replace("PRIVATE", "PUBLIC"),
        format!("It starts with {} and ends alike.", cut.lines().next().unwrap()),
        format!("aws_secret_access_key = «{}»", noise(40)),
        format!("{{\"SecretAccessKey\": \"«{}»\"}}", noise(40)),
        format!("commit = {}", noise(40)),
        format!("https://b.test/a?X-Amz-Credential={aws}%2F20270104%2Fus https://b.test/a?AWSAccessKeyId={aws}&Signature=a"),
        format!("«{aws}»/secret «{aws}»%2Fa «{aws}»&Sig"),
        format!("«glpat-{}.01.{}». Next", noise(27), noise(9)),
        format!("ghp_{} AKIA{}EXAMPLE task-{}", "x".repeat(36), "B".repeat(9), noise(48)),
    ]);
    texts.extend(
        [
            "postgres://app:«hunter2»@db/main",
            "redis://:«p@ss/w#rd»@10.0.0.1:6379",
            r"amqp:\/\/app:«s3cret»@mq",
            "jdbc:mysql://db/main?user=app&password=«s3cret»&ssl=true",
            "postgres://user:password@db postgres://app:${PASSWORD}@db https://u:****@h",
            "https://example.com:8443/@ana",
            "Server=db; User Id=sa; Password=«Zq7v&K2m»; and Server=db;Password = «Zq7vK2m»",
            r#"Server=db;Password="«Zq7 v;K2m»"; Server=db;Pwd='«Zq7vK2m»'; Server=db;Pwd={«Zq7v;K2m»};"#,
            "Password=«Zq7vK2m»;Server=db, or host=db user=app password=«Zq7vK2m» sslmode=require",
            "host=db user=u password='«Zq7v K2m»', host = h password = «Zq7vK2m» and password=«Zq7vK2m» host=h",
            "postgres://u:«Zq7vK2m»@/db?host=/tmp 'Server=h;Password=«Zq7'vK2m»'",
            "cache.test:6380,password=«Zq7vK2m»,ssl=True",
            "Data Source=h;\nUser ID=sa;\nPassword=«Zq7vK2m»;",
            "TTY=pts/0 ; PWD=/home/bob ; USER=root, let user = a; password = hash(password);",
            "postgres://app:«hunter2»@sha.test redis://:«hunter2»@s",
            "user=input();password=input(); a();password=getenv(\"A\");password=$pass;",
            "connect(user=name, password=secret) docker://nginx:1.25@sha256:ab http://localhost:3000,ana@example.com",
        ]
        .map(String::from),
    );
    texts
}

const CARDS: &[&str] = &[
    "«4111111111111111», «4111 1111 1111 1111» and «4111-1111-1111-1111».",
    "«4111.1111.1111.1111» «4111\u{a0}1111\u{a0}1111\u{a0}1111» «4111 – 1111 – 1111 – 1111»",
    "«3782 822463 10005», «378282246310005», «3056 930902 5904», «3782 8224 6310 005»",
    "«2223003122003222», «6011111111111117», «3530111333300000», «4222222222222»",
    "«6205 5000 0000 0000 004», «6205500000000000004»",
    "«4111 1111 1111 1111» 12/29 123",
    "5000 «4111 1111 1111 1111» 2029",
    "«4111 1111\n1111 1111»",
    "卡号«４１１１１１１１１１１１１１１１»。",
    "card number: «41 11 11 11 11 11 11 11»",
    r"paid.«4111111111111111»\n«4111111111111111»",
    "[1m«4111111111111111»[0m [«4111111111111111»] [0.4111111111111111] [14111111111111111]",
    "n=«4111%201111%201111%201111»",
    "4111111111111112, 0.4111111111111111, a4111111111111111, 41111111111111110000, 1111111111111117",
];

const IBANS: &[&str] = &[
    "«DE89370400440532013000» and «GB82 WEST 1234 5698 7654 32».",
    "«de89370400440532013000», «gb82 west 1234 5698 7654 32» too",
    "«BE68 5390 0754 7034» BIC GEBABEBB",
    "AB12 «NO93 8601 1117 947» IBAN«NL91ABNA0417164300»",
    "«FR14-2004-1010-0505-0001-3M02-606» «DE 89 37040044 0532013000»",
    "DE88370400440532013000 XX89370400440532013000",
];

const SSNS: &[&str] = &[
    "«123-45-6789», «123 45 6789», «123.45.6789», «123‑45‑6789».",
    "SSN: «123456789», social security number is «123456789»",
    "[31m«123-45-6789»[0m SSN: [1m«123456789»[0m",
    "SSN (primary): «123456789», and ssn(id) 123456789",
    "{\"Key\": \"ssn\", \"Value\": \"«123456789»\"}\n- name: ssn\n  value: «123456789»\n- name: ssn\n  id: 123456789",
    r#"{"label": "SSN *", "value": "«123456789»"} {'name': 'ssn', 'value': '«123456789»'} {"ssn": "", "value": 123456789}"#,
    r#"<input name="ssn" value="«123456789»"> Key=ssn,Value=«123456789» {"label":"SSN:","value":«123456789»}"#,
    "The SSN for Ana Rossi is «123456789»",
    "{\"customerSsn\": «123456789», \"id\": 123456789}",
    "«123456789» is my SSN",
    "123456789, classname: 123456789, 000-45-6789, 666-45-6789, 923-45-6789, 123-00-6789, 123-45-0000",
    "1-123-45-6789, 123-45-6789-1, 10 123 45 6789",
];

const EMAILS: &[&str] = &[
    "Ask «ana.o'neil+tax@mail.example.co.uk».",
    "<«josé@münchen.example»>, _«a_b@example.com»_, '«иван@пример.рф»'",
    "«nguyễn@example.vn», «bo@2x.example», «li@1.example», lib@1.x.beta, logo@2x.avif",
    "请联系«li@163.com»谢谢",
    "mailto:«ana@example.com»?to=«bo%40example.com»",
    "react@18.2.0 logo@2x.png git@github.com:acme/a.git @ana a@b",
];

const PHONES: &[&str] = &[
    "«(212) 555-0100», «212-555-0100», «212.555.0100», «1-800-555-0100», «212 555 0100».",
    "«+12125550100», «+1 (212) 555-0100», «+44 (0)20 7946 0123», «+49 30/23125123», «+91 98765 43210»",
    "«020 7946 0123», «01 99 00 12 34», «01.99.00.12.34», «03-1234-5678», «(02) 5550 1234», «138 0013 8000»",
    "«212-555-0100»x12, «(212) 555-0100»X1, «+1-212-555-0100»x123, {\"phone\": {\"number\": \"«2125550100»\"}}",
    "«0812-3456-7890»-after 6f26c1ea-0135-4835-9130-b8f1ff5b61d2",
    "«030/23125123», «089 / 99998123», img/030/23125123.png, 01/2027, {\"system\":\"phone\",\"value\":\"«2125550100»\"}",
    "{\"phones\": [\n  \"«2125550100»\",\n  \"«2125550101»\"\n ]} {'phones': ['«2125550100»', '«2125550101»']}",
    "«0044 20 7946 0123», «(+44) 7700 900123», «07700 900123»",
    "Phone: «2125550100»; call me at «2125550100»; 电话：«13800138000»",
    "{\"phoneNumbers\": [\"«2125550100»\", \"«2125550101»\"], \"created\": 1700000000}",
    "{\"phone\": null, \"created\": 1700000000, \"phone_verified_at\": 1700000000, \"text\": \"1700000000\"}",
    "2027-01-04 10:30:00 +0100, 01-04-2027 10, 192.168.100.200, +48.8583701, +48.858370 2.294481, +44 1234567, 1e+100000000, 02139-4307",
];

const LINKS: &[&str] = &[
    "See «https://evil.test/a_(b)?c=d#e». Or («www.evil.test»), or **«ftp://evil.test:21/a»**!",
    "请看«https://evil.test/a»，谢谢",
    "«//evil.test/a» «evil.com/a?b» «s3://bucket/key» «http://[::2]/a» «https:evil.test»",
    "https://ok.test, https://a.b.OK.test:8443/x//y/evil.com/z. http://[::1]:80/ https://bücher.test/",
    "[https://ok.test](https://ok.test \"a\") {\"a\":\"https://ok.test\",\"b\":0.5} https://ok.test。",
    "[m.ok.test/a] [my.ok.test/a] [1m«https://evil.test/a»",
    "https://ok.test/?next=«https://evil.test»",
    "«https://ok.test.evil.test» «https://notok.test» «https://ok.test@evil.test» «https://ok.test\"x.evil.test»",
    "![a](«//intranet/a») ![a](«&#104;ttp:evil») [a](<«/\t/evil»>) [a](«mailto:a»)",
    "<img alt=\"«https://ok.test\"@x» > y\" src=\"«&#47;/evil»\"> <img alt='a'b@x.test > y' src='«\\\\evil»'>",
    "[a]:\n> «\\/\\/evil»",
    "<img alt=\">\" src=\"«https://ok.test @evil.test/a»\"> <a href=«javascript:a()»>",
    "<img srcset=\"a.png 1x, «//evil/a» 2x\"><style>@import '«\\2f\\2f» evil';</style>",
    "[a](b/c.md) [a](#b) [a](/b?c=d:e) <img src=\"a.png\"> main.py a//b // c Vec<http::Request> <xs:element>",
];
