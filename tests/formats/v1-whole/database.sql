CREATE TABLE public.keyfold_audit (
    id bigint NOT NULL,
    profile text NOT NULL COLLATE pg_catalog."C",
    batch text NOT NULL COLLATE pg_catalog."C",
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    lines text NOT NULL
);
ALTER TABLE ONLY public.keyfold_audit ALTER COLUMN lines SET COMPRESSION lz4;
ALTER TABLE public.keyfold_audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.keyfold_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.keyfold_home (
    only_row boolean DEFAULT true NOT NULL,
    version integer NOT NULL,
    id text NOT NULL,
    key_id text,
    CONSTRAINT keyfold_home_only_row_check CHECK (only_row)
);
CREATE TABLE public.keyfold_items (
    profile text NOT NULL COLLATE pg_catalog."C",
    path text NOT NULL COLLATE pg_catalog."C",
    content bytea NOT NULL,
    is_executable boolean DEFAULT false NOT NULL,
    expires_at timestamp with time zone
);
ALTER TABLE ONLY public.keyfold_items ALTER COLUMN content SET STORAGE EXTERNAL;
CREATE TABLE public.keyfold_profiles (
    name text NOT NULL COLLATE pg_catalog."C"
);
INSERT INTO public.keyfold_audit OVERRIDING SYSTEM VALUE VALUES (1, 'acme', '98c15f1e93799274-0-0', '2027-01-04 16:49:07.566425+00', '{"version":1,"time":"2027-01-04T16:47:30.572276Z","profile":"acme","caller":"cli","uid":0,"pid":25454,"action":"profile.create","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.605889Z","profile":"acme","caller":"cli","uid":0,"pid":25464,"action":"profile.apply","subject":"policy.toml","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.623356Z","profile":"acme","caller":"cli","uid":0,"pid":25474,"action":"secret.set","subject":"DB_PASSWORD","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.650259Z","profile":"acme","caller":"cli","uid":0,"pid":25480,"action":"secret.set","subject":"REGION","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.668023Z","profile":"acme","caller":"cli","uid":0,"pid":25487,"action":"auth.add","subject":"openai ff681d86","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.698410Z","profile":"acme","caller":"cli","uid":0,"pid":25489,"action":"auth.add","subject":"openai cb8814f3","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.738548Z","profile":"acme","caller":"cli","uid":0,"pid":25496,"action":"auth.add","subject":"openai ca8b5f0f","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.766521Z","profile":"acme","caller":"cli","uid":0,"pid":25501,"action":"auth.add","subject":"openai e9a41fac","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.818660Z","profile":"acme","caller":"cli","uid":0,"pid":25502,"action":"auth.report","subject":"openai ca8b5f0f","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.866516Z","profile":"acme","caller":"cli","uid":0,"pid":25503,"action":"auth.remove","subject":"openai e9a41fac","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.930613Z","profile":"acme","caller":"cli","uid":0,"pid":25507,"action":"auth.add","subject":"nous db81c9d9","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.940363Z","profile":"acme","caller":"cli","uid":0,"pid":25509,"action":"files.add","subject":"cloud/key.json","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.962226Z","profile":"acme","caller":"cli","uid":0,"pid":25510,"action":"approvals.grant","subject":"git-clean","verdict":"allow"}
');
INSERT INTO public.keyfold_audit OVERRIDING SYSTEM VALUE VALUES (2, 'acme', '98c15f1e93799274-1-0', '2027-01-04 16:49:07.566425+00', '{"version":1,"time":"2027-01-04T16:47:30.977332Z","profile":"acme","caller":"cli","uid":0,"pid":25512,"action":"write","subject":"memory MEMORY.md create","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:30.985717Z","profile":"acme","caller":"cli","uid":0,"pid":25514,"action":"write","subject":"skill deploy/SKILL.md 3a8c3d14ec7b","verdict":"ask"}
{"version":1,"time":"2027-01-04T16:47:31.002391Z","profile":"acme","caller":"cli","uid":0,"pid":25515,"action":"scan.accept","subject":"1ef11e88c7dbdc344870ea0253f80fb64a6df469d7fb9eb1ca256f18a45fa3fb","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:31.014969Z","profile":"acme","caller":"cli","uid":0,"pid":25516,"action":"run","subject":"echo $OPENAI_API_KEY","verdict":"allow","files":["cloud/key.json"]}
{"version":1,"time":"2027-01-04T16:47:31.021382Z","profile":"acme","caller":"cli","uid":0,"pid":25516,"action":"run.end","subject":"echo $OPENAI_API_KEY","verdict":"allow","started":"2027-01-04T16:47:31.014969Z","exit":0,"masks":{"OPENAI_API_KEY":1}}
{"version":1,"time":"2027-01-04T16:47:31.035049Z","profile":"acme","caller":"cli","uid":0,"pid":25519,"action":"token.create","subject":"service fee7b0a865b6fbc2","verdict":"allow"}
');
INSERT INTO public.keyfold_audit OVERRIDING SYSTEM VALUE VALUES (3, 'globex', '98c15f1e93799274-2-0', '2027-01-04 16:49:07.566425+00', '{"version":1,"time":"2027-01-04T16:47:30.580503Z","profile":"globex","caller":"cli","uid":0,"pid":25459,"action":"profile.create","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:31.058057Z","profile":"globex","caller":"cli","uid":0,"pid":25523,"action":"secret.set","subject":"API_KEY","verdict":"allow"}
{"version":1,"time":"2027-01-04T16:47:31.102153Z","profile":"globex","caller":"cli","uid":0,"pid":25524,"action":"profile.suspend","verdict":"allow"}
');
INSERT INTO public.keyfold_home VALUES (true, 1, '2471c53751c24faa8453f9c0ad09c294', 'sha256:010a2f60d86db303');
INSERT INTO public.keyfold_items VALUES ('acme', '.env', '\x010a2f60d86db303beed2736bf4206e4718bc5e525e23ae64e8bc16f16a0f3147b93e0d8c17c4bb13d793aa0a1ae237f8635ffe55c2af2279592feab913214ffd619191bc5de94ab5a6cbdac81c5642605b627aedb3deeb11528257dc230cffff7246c7b210eff5aa1d15e838617f1ca968e80191f51709d3a1038967b632c392aa0fcb253ab366161fe5962799f3c00be5c630fd98f0def6f614ad790d614ca907425b9bf0bf3', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'profile.toml', '\x010a2f60d86db30336e9c2477e023d09c09d238bbfa892735088cc91605123250bef06472bc2d87cb2d8803fd4aa26d2431120a7a0bba7add1b72d36a1dd48bb5f58bfce311c9b68c07c3b8d548845062e682e4423d31d5dded8a5339e00a918fe598025a588096bf9883955c5051acfc9fbdc741e220c4c822f43f335f1f4e50c05d49ed813a72be14b5c464d6bc9014eeb27a5145de0b80a27469757007f599766ac61132c66', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'auth.json', '\x010a2f60d86db303f9960eb3168bbda3e7429229476d8cdf553e7ffc224a8f9373b1af21f89d6430b6185a983618fa1c94d155b3b0b29c1558686aebc54ce8687f515c584bca10aeedb115a863ee83aadb0f0edaa8b45b2e0bf09ef0af1c23c860bb3088ffa29339890bf9f8c4959637faa6f0673b0230368f73d0a8d1e5c1740aaece04b922b7f2fa35fac35b4a7614583681a43bd96431f253185e82467112e60548b02a835bc5296cfbda64a054dc0b1fdc4cd6ca1d17d8c39be388ed0ba30d0014a0a2c242f4f14afc36424cdc98899415de8675030b78e3b0bbc150ef99712c54fe0931c6447658e3de229bb8c53a17b2d6d716bd8b32c615fad116e5e58ce20e695e69fc422c942a404157ca8ecc0060e5dcc1325e4d461ea2aed56f9921a56fb25f5b979569bb6faf1e71fa8424eb4dbbe06df20bff2850ed5573696626ef416520eac0f445726a933579bcf85f66950e9d7482417936adf18ac475540d66a1ec2fe311023288f08c8a19404745c604e2d7f01ef3a20c5dfe9364eb2869426207e2f0d018e64e415791509739d1d106432876ad2424e1f90f437423f5d7dce48c7e7bd3367df964354c1411d5dc2e3345870044873267c7f5da793fdc7df5d07ce63185d190d9715ad4929a2e40072199f1451e573b4f5aca3a7698d2ba468798d43426e0f8b9d48cdd9a71556c1a88a0e79c5c7ce7a4637617d1faab1dd00637fabaf79cc4fe8cf0721dc1e1c2fff3ff2a633bbbc5328048f12bd3fbafb0eb113644e24fd289d919b041ba0e2325951801338d22d09223b51640b02d446de1996dca17601fb00f1f88e0c412f9e84e034c2a036a558de14e67bcb32820992d169e267ffde35337ec55e51d5ad5429fd6ad204de02ee3a726ae852be7071360086506fec4d3d9f82b9183b23a3f209fed4dd9edbfc6ae1d4d09ca4bb69ac105eec7a057aaf035f255a73ddaffbaee536fc9757a677b2fd7324cea2e425671b4e46f100ab03b91aef74b4770b6aaff470e514be7d8647d6beb2c32f142adf42988c34539e51105fa77be162ea9d649866b14833e7cd4c8ecd8e71f96e024cda139f640ba766d070c8e0a79e7cd8a0187976f9788c0fedfab367fd784db186139be25240b5b091f4c1eb72bdde5e6e7f33727bf1bf7cf90809c90e7ea3c462341e6f7169dc2babb0715e88ba18b53f3f9c47d318f0d1fae92158960406dbd3999aa03343bea8e2c89c4ffadc4c156865c08a5dd423ef41afe916e0c4a63df0f2987aff70fad42f9ddd208ff92324726ac2770b3eb856304170aa4a09a63c55b9e49b73abb312757c17d3e938095d27364e82586e609bc0e0c0338bc6bd24aeedfe4c8a76f05b797e35166465eb2b189c82e6a1b77d08b7264d6831ce7c28cdab9ce5d741c18246bf39b029e73a3c6c131cf2f86c8d058d8957cfd301d63f44faa0defeb5ed2e37281f701bd0f9f836cc5eee52fdf6665167f45c28d69102c67c425accbb13850fc0d20ffb18a6a268c1c24d80fb84b5941d3aa695c5b0fb7a79b2e764078d6994a4cc6d3e6b425fbb4030176b927c4ddb454e15b8263ed2ecc600c7b169762850dcfcef0997fe793d9b4cfa5c29008896a1027d2928db05671d9c1aee5202e2f0d73b49b726a4b2732442aa5a44cda1c5563ea3496ea69a3271786fa46e499e65c59e76f100f0b9b62014bcec4d3da9eecd69578426b94559017e1c9e9de4278aaff28335f1162b0d6b4bca897d4b970f72f2c78b7d7c6ddcabb1602f86464caafa8503286674b5f7a317a1f6c7f035c5b5a7c39a5ac4d998a1c5071f0d7c95b51a460dcca9a1467c64576546817de035ba56dfcc0160b5f46b4bb0ac42e69beae6f3862914a7a7a569dd3fba0be7105448284660bb9adf0f2043eb7986023b982da9a98da6986f5269c048b0cd76776ca8d9ed5f9a953ddcdd3b964d809939f2bda1a4c05da1e7de44c783b52b1dd9cdc6bc66548678bc2f72067d4628dcaf7e71271cccec49db675a82a6b8aeda7d8b4bc722abd97530e7a543661a5bf5e99792059a97bff89511bb53b5d8a2dd51a6361f30ade06dafc6404c75bafb87d6383fd8ec15f07f16cf636d935a967c20dbdbf44fd7cdeb6ad7032c407e11313cb95cd60310970ee8c8b0aee44dc7f125bd652f1c5e9d9b283c68b83ab5987155cfe4139b10ed3921a8429f1ef7dcd8c82372a497dba4937d59dedf294a951558db275274b3f902a27453b2ef0e26feb20cf4933e6db15fc027068ec522c22c960e4181a6db6424d8fa976683add9d3365bbc76ce4ceaad125ee3020e21ebf192fca271942e3bd9a3355149ffb9834bbd33456d4a8cf45298052990fef5a66b3077c298972348954cd71ac383c40bd8c8a12e461e46d62efd9fa1e8c768f6d6234d1cfe14be97829b26a2ee1371122812bd1bf15c8c9a36d671e03ee6f98542c8a47c973edacc5efcbf50c76bb57e0ee7d11a52d6b7426e21116fdebb203516e45d50c73cf602841bc7f3d3a3bbf5e2c9c4bdc0ed59c8bb0a2c77c78989a498fde8effc9e20fe804c89ec6980559508f64875d64256a191853c39d9bc57194bcff3ab4e17a859c4887accbf724dd86ba7323a0eb01dc82d6d289c3ca2ba3d231f95220b9f79ab059b646b1e5db67689892e0d5c7bf3a578c03560917bf383dc6248ee64415fa822a65e1', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'grants.json', '\x010a2f60d86db303c97137cd7ed1f1cada83cde78c82f4eee28c20f7c38dec1f73d5b0f8d44132fea9e3af46fd9c62f3aec8df3febac34e9d55a6bab06268a70ed667041b354c72473848d891d33926c5fd46a5a7fae82e53337e2ffbbc38c0147a58a5d038f448cee98bbabb2d9e1d01e052490359e649efc02d399bf7c1efb51b1dc493a7caf0151f116c80f7f7bf195440b19e39348d69cc2b532eff886cbf8c2042650c87064afb1c6a46714841b83ed6d4909de1815f7d62bb4392858d6b2e48dfca38536bb55e48045d0b32b6cf5819092e341ca6c4dbd07d623be99ebe2739dd843d7b105cdea2a', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'id.json', '\x010a2f60d86db3038978e497992c5ae918429118166ea0c482930e8607bfb6a3b0efe00833ea79489b744ae9e92cc97d41650f9fd0adb95e3f422e870bb11f58a79994063f8344d5518784c7b4f0ef4dcb53726bc3cca522f1f1576c23d1de50c15cd8864c4ed5fd6fcbfb5b765caf', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'files/cloud/key.json', '\x010a2f60d86db303f902f6990095e37c1ed15581d1206f3ef5d31f5e450459e7a1aaa01935fd2c6d8b878405ad6cb9e911a7904ea14f08ad7567544e8b00a4a229afa98a41448ca1005c2e518b9b35d48d5428fb8a9a6b418488f6dd2ca5284a792f66d67fcd01273fdb1b8ba219c2c911d37f94ef6a89796cf4bf9f32bd24009be20e19378015be679d90f193bf1d091d94db585122a7fc23a29d662228a1c3d49ef3945b2af9d5c4', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'memories/MEMORY.md', '\x010a2f60d86db3034c739337ad8a8d2bab1e5aff8c01efb16c925e025d11f8ca83d4f65d5d42b4dd130fea57226dbba5372523766272e8427013e7acf8e6', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'pending/3a8c3d14ec7b.json', '\x010a2f60d86db303c92a24396fb37ef33c1aa031fe0ccc30b9b1b71d34620d11eff25d8e01b4158224c3f2b346e49bfe7363387c82f7425e0bd7d7c9519b023b9d07f7958e846fed6755c0a6e2e0f8d7557c8dfc24f6bf6f3b0a9ddf0dbbff26554ad7ef5b07d79aafeae05568e8b7ff9ce54238fd7d9e28a7ef6b6783a3cd5f90b7473213264573b04e826561541ac10a7cb1ceafb6ebf0bc2c6316c5db6fc9350495f70ac7d0e23d5cf56cacd9f23667cfa0ba6c7a288fbfc4e00cbeb1a5182d38dc4a204d137eb75f4868b208a38cd28b7951f45b9623bf1f354c88140b4c862e18d4f9bb84cfe60069f9cbd5f4ba4668c722749023ed2c28bca26806044e65ebfd66d0edaa18', false, NULL);
INSERT INTO public.keyfold_items VALUES ('acme', 'accepted/1ef11e88c7dbdc344870ea0253f80fb64a6df469d7fb9eb1ca256f18a45fa3fb', '\x010a2f60d86db303a66d6465a6cd4970c54976c3e6c75b8edb8887080256dd1af918b72aef3ff0d52eb230600742135c', false, NULL);
INSERT INTO public.keyfold_items VALUES ('globex', '.env', '\x010a2f60d86db303faf04f09672dc351eb966abef25a43047224addb23012867e40d4a663d1ee249f8b0f062e0b27cd5263ec29ce5d7f64f303aa606f0a252fc6a5de54ef8cab1a6b03fb692855c63e3a704af57e901db2583ef8b7d2cfcc89923ae8cceca97d11aa9fe312d24050c54993d21a3f421406c05695ec85d6eca2517b681cb597c724d98ebb883ea8f05b1a655c7e5b96ea7', false, NULL);
INSERT INTO public.keyfold_items VALUES ('globex', 'suspended', '\x010a2f60d86db303cc2508101eb24c00fc22b88036d19dbb6cd7138081e5b0848b63ec89b772361163ad972960d1ae6c', false, NULL);
INSERT INTO public.keyfold_items VALUES ('_home', 'tokens/fee7b0a865b6fbc262802cc81b1e3a23a1a1908e2a2fd015dd8e026f60f618eb.json', '\x010a2f60d86db303b189980677ad2819923ec150500c02967c3e4a9b6674933f49637dc847cf08cd5c3c2a556b21e70426fa221a5544e4778539b7b277a88dd503a742ff2c49e80a12184d7a739bf861bee694533408dd7c7df71c65d98fe3dfe6e6afad5dc5be9a7f0b197a74d4b8abf7dc5529461ca4d079c2375cb495cd05d39fdcedc99a752bd1189e34694794e1aad082456e3fd3cd6f3f68359cae6527b8a98ccd0d1eb251c2833ece07d0987776216f5dd8ad478160585294b0cf3156bd58e5d08a9bab797497ba2b60357a289bed5a88c044299abfa93be6210fc3e14d854198167b77e890b277622c7755', false, NULL);
INSERT INTO public.keyfold_profiles VALUES ('_home');
INSERT INTO public.keyfold_profiles VALUES ('acme');
INSERT INTO public.keyfold_profiles VALUES ('globex');
SELECT pg_catalog.setval('public.keyfold_audit_id_seq', 3, true);
ALTER TABLE ONLY public.keyfold_audit
    ADD CONSTRAINT keyfold_audit_batch_profile_key UNIQUE (batch, profile);
ALTER TABLE ONLY public.keyfold_audit
    ADD CONSTRAINT keyfold_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.keyfold_home
    ADD CONSTRAINT keyfold_home_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY public.keyfold_items
    ADD CONSTRAINT keyfold_items_pkey PRIMARY KEY (profile, path);
ALTER TABLE ONLY public.keyfold_profiles
    ADD CONSTRAINT keyfold_profiles_pkey PRIMARY KEY (name);
CREATE INDEX keyfold_audit_profile ON public.keyfold_audit USING btree (profile, id);
CREATE INDEX keyfold_items_notes ON public.keyfold_items USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX keyfold_items_pending ON public.keyfold_items USING btree (profile) WHERE (path ~~ 'pending/%'::text);
ALTER TABLE ONLY public.keyfold_items
    ADD CONSTRAINT keyfold_items_profile_fkey FOREIGN KEY (profile) REFERENCES public.keyfold_profiles(name) ON DELETE CASCADE;
